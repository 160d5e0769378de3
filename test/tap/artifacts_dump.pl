# Clocks, runs, marks and creation times go through a dump, and a restore starts no clock.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $node = start_node('main');

sub sql
{
	my ($database, $query) = @_;
	return $node->safe_psql($database, "SET client_min_messages = warning; $query");
}

sql(
	'postgres', q{
	CREATE SCHEMA sandbox;
	CREATE TABLE sandbox.earlier ();
	SELECT retention_drop_new_tables_after('sandbox', '0 seconds');
	CREATE TABLE sandbox.plain AS SELECT 1 AS id;
	CREATE TABLE sandbox.rolling (k int) PARTITION BY LIST (k);
	CREATE TABLE sandbox.rolling_1 PARTITION OF sandbox.rolling FOR VALUES IN (1);
	CREATE TABLE sandbox.exempt ();
	SELECT retention_remove_policy('sandbox.exempt_ttl');

	\i test/upgrade/fill_runs.sql
});

my $state = q{
	SELECT * FROM retention_expiry ORDER BY policy, relation::text;
	SELECT * FROM retention_runs ORDER BY policy, partition_key;
	SELECT * FROM retention_schema_ttls;
	SELECT name, created_at, policy, retention FROM retention_artifacts ORDER BY 1};
my $tables = q{SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_tables WHERE schemaname = 'sandbox'};
my $before = sql('postgres', $state);
my $dump = $node->basedir . '/whole.dump';

like($before, qr/sandbox[.]rolling_1[|]\d/x, 'there are clocks to carry');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
sql('postgres', 'CREATE DATABASE copy');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-j2', '-d', 'copy', $dump ], 'restore');
is(sql('copy', $state), $before, 'clocks, runs and creation times are as they were');

sql('copy', 'SELECT retention_apply()');
is(sql('copy', $tables), 'earlier exempt plain rolling rolling_1', 'restored TTLs drop nothing');
sql('copy', 'INSERT INTO feed VALUES (4)');
is(sql('copy', q{SELECT * FROM retention_ingest('loads', 'TABLE feed', 'incremental', 'id')}),
	'3|1', 'run numbers and marks go on');
sql('copy', 'CREATE TABLE sandbox.later (); SELECT retention_resume(); SELECT retention_apply()');
is(sql('copy', $tables), 'earlier exempt', 'once resumed they do, and so does the schema');
is(sql('copy', 'TABLE workbook'), '1', 'the export mark holds');

# Bring the dropped tables back, beside the schema's TTL.
$node->command_ok(
	[ 'pg_restore', '--exit-on-error', '-d', 'copy', '-t', 'plain', '-t', 'rolling', $dump ],
	'restore two tables');
is(sql('copy', 'SELECT count(*) FROM retention_expiry'), '0', 'that starts no clock');
sql('copy', 'SELECT retention_apply()');
is(sql('copy', $tables), 'earlier exempt plain rolling', 'so they stay');

done_testing();
