# What each released version has filled opens whole, by ALTER EXTENSION UPDATE and from its dump.
# The public interface may only grow.  docs/testing.md says what a release adds to test/upgrade.

use strict;
use warnings;

use FilledDatabase;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use RetentionTest;
use Test::More;

my $node = start_node('main');
my $extensions = $node->config_data('--sharedir') . '/extension';
my $current = $node->safe_psql('postgres', q{SELECT extversion FROM pg_extension WHERE extname = 'retention'});
my $fresh = $node->safe_psql('postgres', '\i test/upgrade/objects.sql');

# Gives a database that has this version, filled from a dump.  Today's library cannot fill it.
sub install
{
	my ($version, $script, $dump) = @_;
	my $file = "$extensions/retention--$version.sql";

	append_to_file($file, $script) if !-f $file;
	$node->safe_psql('postgres', qq{CREATE DATABASE "$version"});
	$node->safe_psql($version, qq{CREATE EXTENSION retention VERSION '$version';\n$dump});
	return $version;
}

sub update
{
	my ($database) = @_;

	$node->safe_psql($database, 'ALTER EXTENSION retention UPDATE');
	return $node->safe_psql($database, '\i test/upgrade/objects.sql');
}

# The rows of the private tables, in the columns that "tables" lists for each.
sub private_rows
{
	my ($database, $tables) = @_;

	return $node->safe_psql($database, join ';', map { "SELECT r::text FROM ($_) r ORDER BY 1" } split /\n/, $tables);
}

# A query for each of the tables that a dump has.
sub dumped_tables
{
	my ($database) = @_;

	return $node->safe_psql(
		$database, q{
		SELECT format('SELECT %s FROM %s', string_agg(quote_ident(attname), ', ' ORDER BY attnum), c.oid::regclass)
		FROM pg_extension e JOIN pg_class c ON c.oid = ANY (extconfig) AND relkind = 'r'
			JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
		WHERE extname = 'retention' GROUP BY c.oid ORDER BY 1});
}

sub resume
{
	my ($database) = @_;

	$node->safe_psql($database, q{SELECT retention_resume(); SELECT retention_pause('resting')});
	return;
}

sub purges_well
{
	my ($database) = @_;

	apply_all($node, $database);
	is(user_rows($node, $database), $PURGED_ROWS, "$database: its rules, overrides and holds work");
	return;
}

sub views_work
{
	my ($database) = @_;
	my @views = qw(health passes policies dry_run preview);

	is( $node->safe_psql($database, 'SELECT ' . join ', ', map { "(SELECT count(v::text) > 0 FROM reports.$_ v)" } @views),
		join('|', ('t') x @views), "$database: users' views work");
	return;
}

# The two rows of released/1.0/row_runs.sql.
sub row_runs_end
{
	my ($database) = @_;
	my $RUNS = q{SELECT string_agg(partition_key->>'id', ' ' ORDER BY partition_key) FROM retention_runs
		WHERE policy = 'orders' AND state = 'partly purged'};
	my $PROBLEM = q{SELECT problem FROM retention_health WHERE policy = 'orders'};

	is($node->safe_psql($database, $RUNS), '42 43', "$database: partly purged rows still show");
	like($node->safe_psql($database, $PROBLEM), qr/2 rows are partly purged/, "$database: in health too");
	$node->safe_psql($database, q{CALL retention_apply_batched('orders')});
	is($node->safe_psql($database, $RUNS), '42', "$database: until the row is gone");
	like(
		$node->safe_psql(
			$database, qq{BEGIN; SELECT FROM retention_holds, retention_release(hold_id);
			SELECT status, skipped_count FROM retention_apply('orders'); $RUNS; ROLLBACK}),
		qr/done\|0\s*\z/, "$database: or a pass leaves nothing that is due");
	return;
}

sub opens_whole
{
	my ($version) = @_;
	my $directory = "test/upgrade/released/$version";
	my $row_runs = -f "$directory/row_runs.sql" ? slurp_file("$directory/row_runs.sql") : q{};
	my $dump = slurp_file("$directory/filled.sql") . $row_runs;

	install($version, slurp_file("$directory/install.sql"), $dump . slurp_file('test/upgrade/views.sql'));
	my $tables = dumped_tables($version);
	my $rows = private_rows($version, $tables);
	my ($views) = PostgreSQL::Test::Utils::run_command([ qw(pg_dump -s -n reports -d), $node->connstr($version) ]);

	is(update($version), $fresh, "$version: once updated, it is like a fresh install");
	$node->safe_psql('postgres', qq{CREATE DATABASE "restored_$version"});
	$node->safe_psql("restored_$version", "$dump\n$views");
	for my $database ($version, "restored_$version")
	{
		is(private_rows($database, $tables), $rows, "$database: it has all that was stored");
		resume($database);
		views_work($database);
		row_runs_end($database) if $row_runs;
		purges_well($database);
	}
	return;
}

fill($node, 'postgres');
opens_whole(m{([^/]+)$}) for glob 'test/upgrade/released/*';

# A made-up earlier version shows that this test works, and tries the library on SQL that is not its own.
my ($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '-d', $node->connstr('postgres') ]);
my $OLDER = slurp_file("$extensions/retention--$current.sql")
  . 'ALTER TABLE _retention.hold ADD legacy integer; DROP INDEX _retention.policy_relation_idx;';
my $UPDATE = 'ALTER TABLE _retention.hold DROP legacy;';

append_to_file("$extensions/retention--0.1--$current.sql",
	"$UPDATE CREATE INDEX ON _retention.policy (relation);");
append_to_file("$extensions/retention--0.2--$current.sql", $UPDATE);
install($_, $OLDER, $dump) for qw(0.1 0.2);

for my $statement (
	q{SELECT retention_apply('orders')},
	q{SELECT retention_apply()},
	q{CALL retention_apply_batched()},
	q{SELECT retention_preview('orders')},
	q{SELECT retention_resume()},
	q{SELECT retention_hold('"Shop".orders', 'lawsuit')},
	q{SELECT retention_add_policy('"Shop".logs', name => 'new', expire_after => '1 day')})
{
	like(
		($node->psql('0.1', $statement))[2],
		qr/ERROR: .*version 0\.1.*\Q$current\E.*HINT: .*ALTER EXTENSION retention UPDATE/s,
		"before the update, $statement says what to do");
}
my ($status, undef, $warnings) =
  $node->psql('0.1', 'CREATE TABLE t (a integer); ALTER TABLE t RENAME a TO b; DROP TABLE t');
is($status . ' ' . (() = $warnings =~ /WARNING: .*version 0\.1/g), '0 3', 'but DDL goes on, with a warning each');

is(update('0.1'), $fresh, 'after the update, it is like a fresh install');
resume('0.1');
purges_well('0.1');
isnt(update('0.2'), $fresh, 'an update script that forgets something is noticed');

my %interface = map { $_ => 1 } split /\n/, $node->safe_psql('postgres', '\i test/upgrade/interface.sql');
my @promised = split /\n/, slurp_file('test/upgrade/interface.txt');

ok(scalar(grep { /^retention_apply: argument/ } @promised), 'the snapshot of the interface is filled');
is(join("\n", grep { !$interface{$_} } @promised), '', 'nothing has left the public interface');

done_testing();
