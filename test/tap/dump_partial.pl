# A restore that lacks tables or roles loses no other hold, and approves nothing that was broken.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $node = start_node('main');
my $file = $node->basedir . '/database.dump';

$node->safe_psql(
	'postgres', q{
	CREATE ROLE app LOGIN;
	CREATE SCHEMA scratch AUTHORIZATION app;
	CREATE TABLE orders AS SELECT n AS id, 0 AS spare, date '2020-01-01' AS day FROM generate_series(1, 3) n;
	CREATE TABLE drifted AS TABLE orders;
	CREATE TABLE redated AS SELECT id, day, current_date AS newer FROM orders;
	SET ROLE app;
	CREATE TABLE scratch.lines AS SELECT 1 AS id, date '2020-01-01' AS day;
	CREATE TABLE scratch.notes AS TABLE scratch.lines;
	SELECT retention_add_policy('scratch.lines', time_column => 'day', expire_after => '1 day'),
		retention_hold('scratch.lines', 'case'), retention_drop_table_after('scratch.notes');
	RESET ROLE;
	SELECT retention_add_policy('orders', time_column => 'day', expire_after => '1 day'),
		retention_add_related('orders', 'scratch.notes', 'id'), retention_hold('orders', 'case', 'id = 1'),
		retention_add_policy('drifted', time_column => 'day', expire_after => '1 day'),
		retention_hold('drifted', 'case', 'id = 1'),
		retention_add_policy('redated', time_column => 'newer + 0', expire_after => '1 day');
	ALTER TABLE drifted RENAME id TO old_id;
	ALTER TABLE drifted RENAME spare TO id;
	ALTER TABLE redated RENAME newer TO old_newer;
	ALTER TABLE redated RENAME day TO newer;
});

my $other = new_node('other');
$other->start;

# Restores into a server without the role, resumes and applies.  Gives the warnings.
sub restore
{
	my ($name, $from, @dump) = @_;

	$other->safe_psql('postgres', "CREATE DATABASE $name");
	$node->command_ok([ qw(pg_dump -Fc -f), $file, @dump, '-d', $from ], "$name: the dump");
	$other->command_ok([ qw(pg_restore --single-transaction -O -x -d), $name, $file ], "$name: the restore");
	my (undef, undef, $warnings) = $other->psql($name, 'SELECT retention_resume(); SELECT retention_apply()');
	is( $other->safe_psql(
			$name, q{SELECT (SELECT array_agg(id) FROM orders), (SELECT count(*) FROM drifted),
				(SELECT count(*) FROM redated), (SELECT state FROM retention_health WHERE policy = 'redated')}),
		'{1}|3|3|broken',
		"$name: holds bind, and what was broken stays so");
	return $warnings;
}

restore('roleless', $node->connstr('postgres'));
is($other->safe_psql('roleless', 'SELECT count(*) FROM retention_policies'), 5, 'no policy is lost with its owner');

like(
	restore('partial', $node->connstr('postgres'), qw(-N scratch)),
	qr/"notes" was not restored/,
	'resuming names a related table that was left out');

$other->safe_psql('postgres', 'CREATE DATABASE steps');
for my $part (qw(-T -t))
{
	$node->command_ok([ qw(pg_dump -Fc -f), $file, $part, 'scratch.lines', 'postgres' ], "a dump with $part");
	$other->command_ok([ qw(pg_restore -O -x -d steps), $file ], 'is restored');
	$other->psql('steps', q{SELECT retention_resume('orders')});
}
is( $other->safe_psql(
		'steps', q{SET client_min_messages = error; SELECT FROM retention_resume();
		SELECT row_count, skipped_count FROM retention_apply('scratch.lines')}),
	'0|1',
	'a table that is restored later finds its policy and its hold');

restore('again', $other->connstr('partial'));
$other->safe_psql('again', q{SELECT retention_alter_policy('redated'); SELECT retention_apply('redated')});
is($other->safe_psql('again', 'SELECT count(*) FROM redated'), 0, 'an alter confirms the broken policy');

$node->safe_psql('postgres', 'CREATE DATABASE owned OWNER app');
$node->safe_psql('owned', 'CREATE EXTENSION retention');
$node->command_ok([ qw(pg_dump -U app --schema-only -f), $file, 'owned' ], 'any owner can dump the schema');

done_testing();
