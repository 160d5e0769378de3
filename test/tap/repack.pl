# pg_repack beside a running pass loses no row, policy or hold; and what retention_space says of it.

use strict;
use warnings;

use IPC::Run ();
use RaceTest;
use RetentionTest;
use Test::More;
use Time::HiRes qw(usleep);

my $node = start_races(streaming => 1, conf => 'max_prepared_transactions = 1');
my $FIX = q{SELECT fix FROM retention_space WHERE relation = '"it''s big"'::regclass};
my $BLOCKER = q{SELECT blocked_by FROM retention_space WHERE relation = '"it''s big"'::regclass};

empty_shape('space');
sql(q{CREATE TABLE "it's big" (id integer PRIMARY KEY, at date);
	INSERT INTO "it's big" SELECT n, current_date - n FROM generate_series(1, 10000) n;
	SELECT retention_add_policy('"it''s big"', name => 'space', time_column => 'at', expire_after => '100 days')});

my $reader = open_session('reader');
my $pid = sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_backend_pid()', $reader);
sql('SELECT pg_current_xact_id()', $reader);
is(sql($BLOCKER), q{}, 'a transaction that keeps no dead row is not named');
sql(q{SELECT retention_apply('space')});
is(sql($BLOCKER), "the transaction of process $pid", 'one that is older than the purge is');
sql(q{PREPARE TRANSACTION 'forgotten'}, $reader);
is(sql($BLOCKER), q{prepared transaction 'forgotten'}, 'also once it is prepared');
sql(q{COMMIT PREPARED 'forgotten'});
sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1', $reader);
is(sql($BLOCKER), q{}, 'one that is younger is not');
sql(q{LOCK "it's big"}, $reader);
is(sql($BLOCKER), 'an exclusive lock on the table', 'the view waits for no lock');
close_session($reader);

# A standby's feedback stays in its slot when the standby is gone.
my $SLOT = q{FROM pg_replication_slots WHERE slot_name = 'forgotten'};
sql(q{SELECT pg_create_physical_replication_slot('forgotten', true)});
my $standby = start_standby($node, 'standby', "primary_slot_name = forgotten\nhot_standby_feedback = on");
wait_until($node, "SELECT xmin IS NOT NULL $SLOT");
$standby->stop('immediate');
wait_until($node, "SELECT NOT active $SLOT");
sql(q{DELETE FROM "it's big" WHERE id = 1});
is(sql($BLOCKER), 'replication slot forgotten', 'a slot is named');
sql(q{SELECT pg_drop_replication_slot('forgotten')});
is(sql($BLOCKER), q{}, 'until it is dropped');

# Its statements show in pg_stat_activity as "pg_repack".
sub start_repack
{
	my ($command) = @_;
	my $job = { name => 'pg_repack', output => q{}, timer => IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default) };

	local @ENV{qw(PGHOST PGPORT PGDATABASE PGAPPNAME)} = ($node->host, $node->port, 'postgres', 'pg_repack');
	$job->{run} = IPC::Run::start([ 'sh', '-c', $command ], '<', \undef, '>&', \$job->{output}, $job->{timer});
	return $job;
}

my $RULES = q{SELECT definition FROM retention_policies UNION ALL SELECT h::text FROM retention_holds h ORDER BY 1};

# Until pg_repack needs the open batch to end, for a lock or because it is older than the copy.
sub await_repack
{
	my ($repack) = @_;

	$repack->{output} =~ s/Waiting\ for//gx;
	while ($repack->{run}->pumpable && $repack->{output} !~ /Waiting\ for/x)
	{
		return if sql(q{SELECT waits('pg_repack', 'relation')}) eq 't';
		$repack->{run}->pump_nb;
		usleep(2000);
	}
	return;
}

# The pass does one more batch whenever pg_repack waits for it.  So its batches fall before the copy,
# between the copy and the swap, and after the swap, which gives every row another place.
sub repack_beside_pass
{
	my ($shape, $table, $order) = @_;
	my $enforce = $shape eq 'ranked' ? 'true' : 'false';

	load($shape);
	sql('ALTER TABLE notes ADD PRIMARY KEY (event)') if $table eq 'notes';
	sql("SELECT retention_hold('events', 'a case', 'run = 9', enforce => $enforce)");
	sql("SELECT retention_alter_policy('$shape', batch_rows => 4)");
	my $rules = sql($RULES);
	my $file = sql("SELECT pg_relation_filenode('$table')");
	my $rewritten = "SELECT pg_relation_filenode('$table') <> $file";
	my $batch = 1;

	close_gate($batch);
	my $pass = launch_pass();
	await_gate($pass);
	my $repack = start_repack("pg_repack --no-kill-backend --wait-timeout=10 --no-analyze --order-by='$order DESC' --table=$shape.$table");
	while (sql($rewritten) eq 'f' && $repack->{run}->pumpable)
	{
		await_repack($repack);
		close_gate($batch + 1);
		sql('SELECT pg_advisory_unlock(' . $batch++ . ')');
		await_blocked($pass, 'advisory') or last;
	}
	is(sql($rewritten) . q{ } . last_pass('status'), 't running', "$shape: $table was rewritten in mid-pass");
	open_gate();
	is(finish($pass) =~ s/^(?!ERROR|WARNING).*\n?//gmrx, q{}, 'the pass raises nothing');
	unlike(finish($repack), qr/ERROR|WARNING/x, 'nor does pg_repack');

	# Its rows have new versions, so a partition that was half gone is judged again by the next pass.
	finish(launch_pass()) if sql(q{SELECT count(*) FROM retention_runs WHERE state = 'partly purged'}) > 0;
	is(sql('SELECT soundness(), old_runs()'), 'sound|9', 'all that was due went, and nothing else');
	is(sql($RULES), $rules, 'policies and holds are the same');
	is(sql("SELECT state FROM retention_health WHERE policy = '$shape'"), 'ok', 'and healthy');
	return;
}

SKIP:
{
	skip 'pg_repack is not installed', 1 unless has_extension('pg_repack');

	sql('CREATE EXTENSION pg_repack SCHEMA public');
	my $fix = sql($FIX);
	like($fix, qr/^pg_repack\ /x, 'where it is installed, the fix is pg_repack');
	finish(start_repack($fix));
	is(sql($FIX), q{}, 'which a shell runs as printed');

	repack_beside_pass($_, 'events', 'id') for qw(blocks ranked big_partitions);
	like(finish(launch('writer', 'DELETE FROM ranked.events WHERE run = 9')), qr/ERROR.*hold/x, 'an enforced hold still binds');
	repack_beside_pass('leaves', 'events_2', 'id');
	repack_beside_pass('moved', 'notes', 'event');
}

done_testing();
