# ALTER EXTENSION UPDATE from each released version, and the public interface, which may only grow.
# docs/upgrading.md says what a release adds to test/upgrade.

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

sub updates_well
{
	my ($version) = @_;
	my $AUDIT = 'SELECT count(*), sum(row_count) FROM _retention.audit';
	my $audit = $node->safe_psql($version, $AUDIT);

	is(update($version), $fresh, "$version: once updated, it is like a fresh install");
	is($node->safe_psql($version, $AUDIT), $audit, "$version: with its audit");
	$node->safe_psql($version, q{SELECT retention_resume(); SELECT retention_pause('resting')});
	apply_all($node, $version);
	is(user_rows($node, $version), $PURGED_ROWS, "$version: and its rules, overrides and holds");
}

fill($node, 'postgres');
for my $directory (glob 'test/upgrade/released/*')
{
	my ($version) = $directory =~ m{([^/]+)$};

	updates_well(install($version, map { slurp_file("$directory/$_.sql") } qw(install filled)));
}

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

updates_well('0.1');
isnt(update('0.2'), $fresh, 'an update script that forgets something is noticed');

my %interface = map { $_ => 1 } split /\n/, $node->safe_psql('postgres', '\i test/upgrade/interface.sql');
my @promised = split /\n/, slurp_file('test/upgrade/interface.txt');

ok(scalar(grep { /^retention_apply: argument/ } @promised), 'the snapshot of the interface is filled');
is(join("\n", grep { !$interface{$_} } @promised), '', 'nothing has left the public interface');

done_testing();
