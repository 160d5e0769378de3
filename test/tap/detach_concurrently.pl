# A leaf that is being detached CONCURRENTLY is no longer the policy's, also in mid-pass.

use strict;
use warnings;

use RaceTest;
use RetentionTest;
use Test::More;

start_races();

my %passes = (
	'a sweep' => q{, leaves => 'delete_rows'},
	'planned batches' => q{, leaves => 'delete_rows', keep_last => 1},
	'partitions' => q{, leaves => 'delete_rows', partition_by => 'at'},
	'a drop' => q{, keep_if => 'false', partition_by => 'at'},
	'a TTL' => undef);

for my $kind (sort keys %passes)
{
	my ($policy, $add) =
	  defined $passes{$kind}
	  ? ('leaves', "retention_add_policy('days', name => 'leaves', expire_after => '1 year', batch_rows => 10 $passes{$kind})")
	  : ('leaves.days_ttl', q{retention_drop_table_after('days', '0 seconds', keep_parent => true)});

	load('leaves');
	sql(<<"SQL");
SELECT retention_remove_policy('leaves');
CREATE TABLE days (at date) PARTITION BY RANGE (at);
SELECT format('CREATE TABLE days_%s PARTITION OF days FOR VALUES FROM (%L) TO (%L)', n, date '2020-01-01' + n, date '2020-01-02' + n)
FROM generate_series(1, 6) n \\gexec
INSERT INTO days SELECT date '2020-01-01' + n FROM generate_series(1, 6) n, generate_series(1, 10);
SELECT $add
SQL

	# The pass waits for the locked leaf, and the detach for the pass.
	my $blocker = open_session('blocker');
	sql('BEGIN; LOCK days_2 IN SHARE ROW EXCLUSIVE MODE', $blocker);
	my $pass = launch_pass("CALL retention_apply_batched('$policy')");
	ok(await_blocked($pass, 'relation'), "$kind: the pass is under way");
	my $detach = launch('detach', 'ALTER TABLE days DETACH PARTITION days_4 CONCURRENTLY');
	await_blocked($detach, 'virtualxid');

	# Cancelled, it stays pending until someone finalizes it.
	sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'detach'");
	finish($detach);
	close_session($blocker);
	unlike(finish($pass), qr/ERROR|failed/, "$kind: the pass ends");
	is(sql("SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = 'days_4'::regclass"), 't', "$kind: the detach is pending");
	is(sql('SELECT count(*) FROM days_4'), 10, "$kind: the leaf keeps its rows");
	is(sql("SELECT count(*) FROM days WHERE at < '2020-01-07'"), 0, "$kind: the other leaves lose theirs");
}

done_testing();
