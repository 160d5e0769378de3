# A database's owner dumps and restores its own policies, holds and audit, and nobody else's.

use strict;
use warnings;

use FilledDatabase;
use PostgreSQL::Test::Utils qw(slurp_file);
use RetentionTest;
use Test::More;

my $node = start_node('main');
my $file = $node->basedir . '/database.dump';
my @RESTORE = qw(psql -Xq -v ON_ERROR_STOP=1 -f);
my $BOBS_TABLE = q{CREATE SCHEMA bob AUTHORIZATION bob; SET ROLE bob;
	CREATE TABLE bob.accounts (tenant, day) AS VALUES ('one', date '2020-01-01');
	GRANT USAGE ON SCHEMA bob TO alice; GRANT ALL ON bob.accounts TO alice;
	SELECT retention_add_policy('bob.accounts', name => 'hush', dataset_by => 'tenant', partition_by => 'day',
		time_column => 'day', expire_after => '1 day');};

sub new_database
{
	my ($name) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name OWNER alice");
	$node->safe_psql($name, 'CREATE EXTENSION retention');
	return;
}

# What the role sees in the views.
sub state_for
{
	my ($role, $database) = @_;
	local $ENV{PGOPTIONS} = "-c role=$role";

	return stored_state($node, $database, 'paused', 'definition');
}

$node->safe_psql('postgres', 'CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN');
new_database('shop');
fill($node, 'shop');
$node->safe_psql(
	'shop', $BOBS_TABLE . q{INSERT INTO bob.accounts VALUES ('hush-1', '2020-01-01');
	SELECT retention_set_override('hush', '{"tenant": "hush-2"}', forever => true),
		retention_hold('bob.accounts', 'hush-3', $$tenant = 'hush-4'$$), retention_apply('hush')});

is( $node->safe_psql('shop', q{SELECT extconfig::regclass[] FROM pg_extension WHERE extname = 'retention'}),
	'{_retention.dump}', 'every dumped table is in src/metadata/dumped_tables.c');

$node->command_checks_all([ qw(pg_dump -U alice -f), $file, 'shop' ], 0, [], [qr/^$/], 'the owner dumps');
unlike(slurp_file($file), qr/hush/, 'nothing of another owner');

$node->command_ok([ qw(pg_dump -U alice --no-comments -N bob -f), $file, 'shop' ], 'a dump of its own schemas');
new_database('copy');
$node->command_checks_all([ @RESTORE, $file, qw(-U alice -d copy) ], 0, [], [qr/^$/], 'the owner restores');
is(state_for('alice', 'copy'), state_for('alice', 'shop'), 'all that it had');
apply_all($node, 'copy');
is(user_rows($node, 'copy'), $FILLED_ROWS, 'nothing is purged');
$node->safe_psql('copy', q{SET ROLE alice; SELECT retention_resume(); SELECT retention_pause('resting')});
apply_all($node, 'copy');
is(user_rows($node, 'copy'), $PURGED_ROWS, 'until it is resumed');

# A superuser's dump has Bob's rows too.
my ($rows) = PostgreSQL::Test::Utils::run_command(
	[ qw(pg_dump --data-only -t _retention.dump -d), $node->connstr('shop') ]);

like($rows, qr/hush-1/, 'a superuser dumps everything');
new_database('shared');
$node->safe_psql('shared', $BOBS_TABLE);
my $before = state_for('bob', 'shared');
my ($status, undef, $warnings) = $node->psql('shared', "SET ROLE alice;\n$rows");

is($status, 0, 'the owner restores rows for tables of another role');
like($warnings, qr/some rows of _retention\.$_ are not restored/, "with a warning for $_") for qw(policy hold override audit);
is(state_for('bob', 'shared'), $before, 'and nothing has changed for that role');
is( $node->safe_psql(
		'shared', q{SELECT count(*) FROM _retention.dump_rows()
		WHERE source IN ('policy', 'hold', 'audit', 'pass') AND fields::text ~ 'hush-|bob.accounts.*alice'}),
	0, 'or in its name');
is($node->safe_psql('shared', 'SELECT count(*) FROM _retention.policy'), 1, 'no policy waits for a missing table');

is( $node->safe_psql(
		'shared', q{CREATE TABLE mine (n integer); ALTER TABLE mine OWNER TO alice;
		SELECT FROM retention_hold('mine', 'case', 'n = 1');
		CREATE TABLE saved AS SELECT * FROM _retention.dump_rows() WHERE source = 'hold';
		GRANT SELECT ON saved TO alice; DELETE FROM _retention.hold; SET ROLE alice;
		INSERT INTO _retention.dump SELECT source, names, array_replace(fields, 'alice', 'postgres') FROM saved;
		RESET ROLE; SELECT owner FROM _retention.hold}) =~ s/^\s+//r,
	'alice', 'a restored condition never runs as another role');

$node->safe_psql('shared', 'GRANT pg_write_all_data TO bob');
like(($node->psql('shared', "SET ROLE bob;\n$rows"))[2], qr/permission denied to restore/, 'other roles restore nothing');
like(
	($node->psql('shared', q{SET ROLE alice; INSERT INTO _retention.dump VALUES ('policy_binding', '{policy}', '{x}')}))[2],
	qr/does not restore/, 'what a dump never has is refused');

$node->command_ok([ qw(pg_dump -Fc -f), $file, 'shop' ], 'a whole dump');
$node->safe_psql('postgres', 'CREATE DATABASE steps');
$node->command_ok([ qw(pg_restore --exit-on-error -d steps), @$_, $file ], "is restored with @$_")
  for ['--schema-only'], [qw(--data-only --disable-triggers)];
is(state_for('postgres', 'steps'), state_for('postgres', 'shop'), 'and all is carried');

new_database($_) for qw(store store_copy);
$node->safe_psql(
	'store', q{SET ROLE alice; CREATE TYPE pair AS (a text, b text);
	CREATE TABLE notes (gone integer, day date, body pair); INSERT INTO notes VALUES (1, '2020-01-01', ('A', 'B'));
	SELECT retention_add_policy('notes', time_column => 'day', expire_after => '1 day', undo_for => '1 day');
	SELECT retention_apply('notes'); ALTER TABLE notes DROP gone; ALTER TYPE pair DROP ATTRIBUTE a});
$node->command_ok([ qw(pg_dump -U alice --no-comments -f), $file, 'store' ], 'the owner dumps an undo store');
$node->command_checks_all([ @RESTORE, $file, qw(-U alice -d store_copy) ], 0, [], [qr/^$/], 'and restores it');
$node->safe_psql('store_copy', q{SET ROLE alice; SELECT retention_restore('notes')});
is($node->safe_psql('store_copy', 'TABLE notes'), '2020-01-01|(B)', 'its rows can be put back');

done_testing();
