# Enforced holds work without preloading, and come through dumps and pg_upgrade.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $old = start_node('old', install => old_install());
my $file = $old->basedir . '/shop.dump';

sub new_database
{
	my ($name) = @_;

	$old->safe_psql('postgres', "CREATE DATABASE $name OWNER alice");
	$old->safe_psql($name, 'CREATE EXTENSION retention');
	return;
}

# Each statement has a session of its own, which has not loaded the library.
sub is_enforced
{
	my ($node, $database) = @_;

	$node->safe_psql($database,
		'SET ROLE alice; CREATE TABLE later (ticket int REFERENCES tickets); INSERT INTO later VALUES (1)');
	for my $statement (
		'DELETE FROM replies WHERE ticket = 1', 'DELETE FROM later',
		'DELETE FROM bills', 'TRUNCATE bills_all',
		'DROP TABLE bills', 'DROP OWNED BY alice')
	{
		like(($node->psql($database, "SET ROLE alice; $statement"))[2], qr/because of hold \d/, "$database: $statement");
	}
	is( $node->safe_psql(
			$database, q{SET ROLE alice; DELETE FROM replies WHERE ticket = 2; DELETE FROM bills WHERE at < '2001-01-01';
			SELECT count(retention_release(hold_id)) FROM retention_holds;
			SELECT count(*) FROM pg_trigger WHERE tgname ~ 'retention_hold'}),
		"2\n0", "$database: other rows go, and the triggers go with the holds");
	return;
}

$old->safe_psql('postgres', 'CREATE ROLE alice LOGIN');
new_database('shop');
$old->safe_psql(
	'shop', q{
	SET ROLE alice;
	CREATE TABLE tenants (id int PRIMARY KEY);
	CREATE TABLE tickets (id int PRIMARY KEY, tenant int REFERENCES tenants);
	CREATE TABLE replies (ticket int REFERENCES tickets);
	CREATE TABLE bills (at date) PARTITION BY RANGE (at);
	CREATE TABLE bills_all PARTITION OF bills DEFAULT;
	INSERT INTO tenants VALUES (1), (2);
	INSERT INTO tickets VALUES (1, 1), (2, 2);
	INSERT INTO replies VALUES (1), (2);
	INSERT INTO bills VALUES ('2000-01-01'), (current_date);
	SELECT retention_hold('tenants', 'lawsuit', 'id = 1', cascade => true, enforce => true),
		retention_keep_at_least('bills', '10 years', 'at')});

for my $role (qw(postgres alice))
{
	new_database("by_$role");
	$old->command_ok([ qw(pg_dump -Fc --no-comments -U), $role, '-f', $file, 'shop' ], "$role dumps");
	$old->command_checks_all([ qw(pg_restore --exit-on-error -j 2 -U), $role, '-d', "by_$role", $file ],
		0, [], [qr/^$/], 'and restores');
	is_enforced($old, "by_$role");
	$old->safe_psql('postgres', "DROP DATABASE by_$role");
}

is_enforced(upgrade_node($old), 'shop');

done_testing();
