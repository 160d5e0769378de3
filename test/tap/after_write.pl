# The option after_write: which writes lead to a pass, and to how many.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

# With this naptime, only news of a write can start a worker in time.
my $node = start_worker_node('main', conf => "retention.naptime = '1h'");
my $RULE = q{time_column => 'at', expire_after => '1 day', after_write => true};
my $OLD = q{now() - interval '9 days'};

sub passes
{
	my ($policy) = @_;

	return run_sql($node, "SELECT count(*) FROM retention_passes WHERE policy = '$policy'");
}

sub wait_for_empty
{
	my ($table, $database) = @_;

	wait_until($node, "SELECT count(*) = 0 AND NOT EXISTS (SELECT FROM retention_progress) FROM $table", $database);
	return;
}

# Once this later write has had its pass, so have all earlier ones.
sub settle
{
	run_sql($node, "INSERT INTO zz_last VALUES ($OLD)");
	wait_for_empty('zz_last');
	return;
}

run_sql($node, qq{
	CREATE TABLE events (at timestamptz);
	CREATE TABLE zz_last (at timestamptz);
	CREATE TABLE notes (at timestamptz, body text);
	CREATE TABLE regions (region text, at timestamptz) PARTITION BY LIST (region);
	CREATE TABLE north PARTITION OF regions FOR VALUES IN ('north');
	CREATE TABLE kinds (kind text, at timestamptz) PARTITION BY LIST (kind);
	CREATE TABLE debug PARTITION OF kinds FOR VALUES IN ('debug');
	SELECT retention_add_policy(t, $RULE) FROM unnest('{events, zz_last, regions, debug}'::regclass[]) t;
	SELECT retention_add_policy('notes', $RULE, archive_set => 'body = NULL')});

run_sql($node, qq{
	BEGIN; INSERT INTO events VALUES ($OLD); ROLLBACK;
	BEGIN; SAVEPOINT s; INSERT INTO events VALUES ($OLD); ROLLBACK TO s; COMMIT;
	INSERT INTO notes VALUES ($OLD, 'secret')});
settle();
is(passes('events'), 0, 'a write that is rolled back makes no pass');

run_sql($node, "INSERT INTO events VALUES ($OLD);\n" x 1000);
wait_for_empty('events');
settle();
cmp_ok(passes('events'), '<=', 3, 'a burst of 1,000 writes makes few passes');
is(passes('notes') . run_sql($node, 'SELECT body FROM notes'), 1, 'an archive does not call for the next');

run_sql($node, qq{
	CREATE TABLE south PARTITION OF regions FOR VALUES IN ('south');
	CREATE TABLE west (LIKE regions);
	ALTER TABLE regions ATTACH PARTITION west FOR VALUES IN ('west')});
for my $leaf (qw(north south west))
{
	run_sql($node, "INSERT INTO $leaf VALUES ('$leaf', $OLD)");
	wait_for_empty('regions');
	pass("a direct write to the leaf $leaf counts");
}

run_sql($node, qq{
	CREATE ROLE writer;
	GRANT INSERT ON kinds TO writer;
	SET ROLE writer;
	BEGIN; SAVEPOINT s; INSERT INTO kinds VALUES ('debug', $OLD); RELEASE s; COMMIT});
wait_for_empty('debug');
pass('so does another role\'s write through the parent of the policy\'s table');

my $TRIGGERS = q{SELECT string_agg(tgrelid::regclass::text, ' ' ORDER BY tgrelid::regclass::text)
	FROM pg_trigger WHERE tgname = 'retention_after_write'};

subtest 'dump and restore' => sub {
	my $dump = $node->basedir . '/dump.sql';

	$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dump');
	run_sql($node, 'CREATE DATABASE restored');
	run_sql($node, "\n\\i $dump", 'restored');
	is(health($node, 'regions', 'state, next_run', 'restored'), 'restored|', 'the policies wait');
	run_sql($node, "SELECT retention_resume(); INSERT INTO west VALUES ('west', $OLD)", 'restored');
	is(run_sql($node, $TRIGGERS, 'restored'), run_sql($node, $TRIGGERS), 'each table has one trigger');
	wait_for_empty('regions', 'restored');
};

run_sql($node, q{
	ALTER TABLE regions DETACH PARTITION west;
	SELECT retention_remove_policy('debug'), retention_alter_policy('events', after_write => false)});
is(run_sql($node, $TRIGGERS), 'north notes regions south zz_last', 'triggers go when they are not needed');
run_sql($node, 'DROP TABLE regions; DROP EXTENSION retention');
is(run_sql($node, $TRIGGERS), q{}, 'and with the extension');

done_testing();
