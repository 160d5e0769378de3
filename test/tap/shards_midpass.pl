# Holds and overrides that arrive while a pass over a shard runs bind its next batch.

use strict;
use warnings;

use OverlapTest qw(sql start_shard in_background);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main', conf => "retention.lock_timeout = '60s'");
my $shard = start_shard($main, 'east');
my $COLUMNS = 'id int, tenant text, run int, at date';

sql($shard, "CREATE TABLE events ($COLUMNS)");
sql($main, "CREATE FOREIGN TABLE events ($COLUMNS) SERVER east");
my $app = $shard->background_psql('postgres');

# Tenant "a" has the odd rows of six, and "b" the even ones.  $call commits after the first batch:
# while that waits for a row on the shard, $call queues up behind it.
sub pass_with
{
	my ($options, $call) = @_;

	sql($shard, q{
		TRUNCATE events;
		INSERT INTO events SELECT id, (ARRAY['b', 'a'])[id % 2 + 1], id, date '2020-01-01' + (id + 1) / 3
		FROM generate_series(1, 6) id});
	sql($main, qq{
		SET client_min_messages = warning;
		SELECT retention_release(hold_id) FROM retention_holds;
		SELECT retention_remove_policy('events', if_exists => true);
		SELECT retention_add_policy('events', time_column => 'at', expire_after => '1 day',
			dataset_by => 'tenant', batch_rows => 1 $options)});
	$app->query_safe('BEGIN; SELECT FROM events WHERE id = 1 FOR UPDATE');
	my $pass = in_background($main, q{CALL retention_apply_batched('events')});
	wait_until($shard, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
	my $change = in_background($main, "SELECT $call");
	wait_until($main, q{
		SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted) OR EXISTS (SELECT FROM _retention.override)});
	$app->query_safe('COMMIT');
	$change->();
	$pass->();
	return sql($main, 'SELECT status, detail FROM retention_passes ORDER BY pass_id DESC LIMIT 1');
}

sub ids
{
	return sql($shard, q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM events});
}

for my $case ([ rows => q{} ], [ partitions => q{, partition_by => 'run'} ])
{
	my ($units, $options) = @$case;
	my $outcome = pass_with($options, q{retention_hold('events', 'case', 'id = 4')});
	my $hold = sql($main, 'SELECT max(hold_id) FROM retention_holds');

	is(ids(), 4, "$units: a new hold keeps its row");
	like($outcome, qr/^done[|]skipped 1 row held by a hold [(]hold $hold[)]/, 'and is named');

	$outcome = pass_with($options, q{retention_set_override('events', '{"tenant": "b"}', forever => true)});
	sql($main, q{CALL retention_apply_batched('events')}) if $outcome =~ /^more/;
	is(ids(), '2 4 6', "$units: a new override keeps its dataset, and no other");
}

# A hold that is never committed queues behind the first batch, and keeps the second from starting.
sql($shard, q{
	DROP TABLE events;
	CREATE TABLE events (id int PRIMARY KEY, tenant text, run int, at date);
	INSERT INTO events SELECT id, 'a', id, date '2020-01-01' + id FROM generate_series(1, 4) id;
	CREATE TABLE notes AS SELECT generate_series(2, 4) AS event});
sql($main, q{SELECT retention_remove_override('events', '{"tenant": "b"}'), retention_resume('events')});
$app->query_safe('BEGIN; SELECT FROM events WHERE id = 1 FOR UPDATE');
my $pass = in_background($main, q{CALL retention_apply_batched('events')});
wait_until($shard, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
my $gate = $main->background_psql('postgres');
$gate->query_safe('SELECT pg_advisory_lock(1)');
my $blocker = in_background($main, q{BEGIN; SELECT retention_hold('events', 'case'); SELECT pg_advisory_xact_lock(1); ROLLBACK});
wait_until($main, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
$app->query_safe('COMMIT');
wait_until($main, 'SELECT count(*) = 2 FROM pg_locks WHERE NOT granted');
sql($shard, 'ALTER TABLE notes ADD FOREIGN KEY (event) REFERENCES events ON DELETE CASCADE');
$gate->quit;
$blocker->();
$pass->();
is(sql($main, q{SELECT sum(row_count) FROM retention_audit WHERE relation = 'east.public.notes'}),
	3, 'a cascade that a shard gains between two batches is audited');

$app->quit;
done_testing();
