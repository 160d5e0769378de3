# The worker gives a new tenant its copy of a template, and a dump keeps the link.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main', conf => 'retention.grace = 0');

sub add_tenant
{
	my ($schema, $pinned, $time) = @_;

	run_sql($node, qq{
		BEGIN;
		CREATE SCHEMA $schema;
		CREATE TABLE $schema.pins (id) AS VALUES ($pinned);
		CREATE TABLE $schema.scans (id, $time) AS SELECT generate_series(1, 3), now() - interval '9 days';
		COMMIT});
	return;
}

add_tenant('tenant_a', 1, 'at');
run_sql($node, q{
	SELECT retention_add_policy('tenant_a.scans', time_column => 'at', expire_after => '1 day',
		keep_if => 'id IN (TABLE tenant_a.pins)', run_every => '200 ms');
	SELECT retention_use_as_template('tenant_a.scans', 'tenant_*')});
add_tenant('tenant_b', 2, 'other');
add_tenant('tenant_c', 3, 'at');
wait_until($node, 'SELECT count(*) = 1 FROM tenant_c.scans');
is(run_sql($node, 'SELECT id FROM tenant_c.scans'), 3, 'a later tenant is purged by its own values');
is(run_sql($node, 'SELECT count(*) FROM tenant_b.scans'), 3, 'one that does not fit keeps its rows');
like(health($node, 'tenant_a.scans', 'problem'), qr/tenant_b \(.*"at"/, 'and is named, with the cause');

my ($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '-d', $node->connstr('postgres') ]);
run_sql($node, 'CREATE DATABASE restored');
$node->safe_psql('restored', $dump);
run_sql($node, q{SELECT retention_resume(); SELECT retention_alter_policy('tenant_a.scans', expire_after => '2 days')}, 'restored');
is(run_sql($node, 'SELECT policy, expire_after FROM retention_policies WHERE template IS NOT NULL', 'restored'),
	'tenant_c.scans|2 days', 'a restored copy follows its template');

unlike(server_log($node), qr/ERROR|leak|terminated by signal/, 'the log is clean');

done_testing();
