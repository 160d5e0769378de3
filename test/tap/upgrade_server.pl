# pg_upgrade carries policies, holds, clocks, runs and the audit, and they work on as before.  It
# upgrades from the version that "scripts/test --upgrade-from" names, or else to the same version.

use strict;
use warnings;

use FilledDatabase;
use RetentionTest;
use Test::More;

my $old = start_node('old', install => old_install());
fill($old, 'postgres');
my $state = stored_state($old, 'postgres');

# The leaves' clocks differ.
$old->safe_psql('postgres', 'CREATE DATABASE imports');
$old->safe_psql(
	'imports', q{
	SET client_min_messages = warning;
	CREATE EXTENSION retention;
	\i test/upgrade/fill_runs.sql

	CREATE TABLE arrivals AS SELECT generate_series(1, 2) AS run;
	SELECT retention_add_policy('arrivals', partition_by => 'run', by_arrival => true, expire_after => '1 year');
	SELECT retention_record_run('arrivals', '{"run": 1}', at => '2020-01-01');

	CREATE SCHEMA sandbox;
	SELECT retention_drop_new_tables_after('sandbox', '1 day');
	CREATE TABLE sandbox.rolling (k int) PARTITION BY LIST (k);
	CREATE TABLE sandbox.first PARTITION OF sandbox.rolling FOR VALUES IN (1);
	CREATE TABLE sandbox.second PARTITION OF sandbox.rolling FOR VALUES IN (2);
	CREATE TABLE sandbox.exempt ();
	SELECT retention_remove_policy('sandbox.exempt_ttl')});
my $imports = stored_state($old, 'imports');
my $first_expires = $old->safe_psql('imports',
	q{SELECT expires_at FROM retention_expiry WHERE relation = 'sandbox.first'::regclass});

# PostgreSQL 18 analyses GROUP BY in another way.
$old->safe_psql('postgres', 'CREATE DATABASE grouped');
$old->safe_psql(
	'grouped', q{
	SET client_min_messages = warning;
	CREATE EXTENSION retention;
	CREATE TABLE events AS SELECT generate_series(1, 4) AS id, date '2020-01-01' AS at;
	CREATE TABLE votes AS SELECT unnest('{1, 1, 2}'::int[]) AS event, 1 AS weight;
	SELECT retention_add_policy('events', time_column => 'at', expire_after => '1 day', dataset_by => 'id',
		keep_if => 'id IN (SELECT event + 0 FROM votes GROUP BY event HAVING sum(weight) > 1 AND event > 0)',
		overrides_from => $$SELECT event AS id, max(weight) || ' days' AS expire_after FROM votes
			GROUP BY event HAVING event > 0$$);
	SELECT retention_hold('events', 'inquiry', 'id IN (SELECT event + 1 FROM votes GROUP BY event HAVING event > 1)');
	SELECT retention_alter_policy('events', manual => true)});

# Preloaded, so that a worker could start while pg_upgrade runs the server.
my $new = upgrade_node($old, preload => 1);

is(stored_state($new, 'postgres'), $state, 'everything is carried');
is(user_rows($new, 'postgres'), $FILLED_ROWS, 'nothing was purged on the way');
is( apply_all($new, 'postgres') . '; ' . user_rows($new, 'postgres'),
	"blank done, logs done, orders done, resting paused, results done; $PURGED_ROWS",
	'the rules, overrides and holds work as before, with no resuming');

$new->safe_psql('postgres', 'DROP TABLE "Shop".visits');
is($new->safe_psql('postgres', 'SELECT count(*) FROM retention_policies'),
	4, 'a policy still goes with its table');

subtest 'clocks, runs and marks' => sub {
	my $sql = sub { $new->safe_psql('imports', "SET client_min_messages = warning; @_") };

	is(stored_state($new, 'imports'), $imports, 'they are carried, and no clock is started');
	is( $sql->(q{INSERT INTO feed VALUES (4);
			SELECT * FROM retention_ingest('loads', 'TABLE feed', 'incremental', 'id'); TABLE loads}),
		"3|1\n3|4", 'an ingest takes the next number, and only rows above the mark');
	is($sql->(q{CALL retention_apply_batched('workbook'); TABLE workbook}), 1, 'the exported run goes');
	is($sql->(q{CALL retention_apply_batched('arrivals'); TABLE arrivals}), 2, 'as does the one that arrived long ago');
	is( $sql->(qq{SET retention.allow_future_as_of = on;
			CALL retention_apply_batched('sandbox.rolling_ttl', as_of => '$first_expires');
			SELECT tablename FROM pg_tables WHERE schemaname = 'sandbox' ORDER BY 1}),
		"exempt\nrolling\nsecond", 'a leaf is dropped at the time that the old server gave');
	is( $sql->(q{CREATE TABLE sandbox.later ();
			SELECT expires_at - started_at FROM retention_expiry WHERE policy = 'sandbox.later_ttl'}),
		'1 day', 'a new table gets the TTL of its schema');
};

subtest 'GROUP BY' => sub {
	my $STATE = 'SELECT state FROM retention_health';

	is($new->safe_psql('grouped', $STATE), 'never run', 'a policy means what it did');
	is($new->safe_psql('grouped', q{CALL retention_apply_batched('events'); SELECT id FROM events ORDER BY 1}),
		"1\n3", 'and so does a hold');
	$new->safe_psql('grouped', 'ALTER TABLE votes RENAME event TO former; ALTER TABLE votes ADD event int');
	is($new->safe_psql('grouped', $STATE), 'broken', 'another column in the place of the grouped one is noticed');
};

$new->safe_psql('postgres', q{CREATE DATABASE restored});
my $file = $new->basedir . '/upgraded.dump';
$new->command_ok([ qw(pg_dump -Fc -f), $file, 'postgres' ], 'the upgraded database can be dumped');
$new->command_ok([ qw(pg_restore --exit-on-error -d restored), $file ], 'and restored');
is( stored_state($new, 'restored', 'paused', 'definition'),
	stored_state($new, 'postgres', 'paused', 'definition'),
	'with all that it has');

done_testing();
