# Passes that hang in one statement: the off switch ends them, and they keep no other role waiting.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main', conf => 'retention.max_workers = 2');
my $SOON = q{run_every => '200 ms', paused => true};
my $ASLEEP = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep'};
my $WORKERS = q{FROM pg_stat_activity WHERE backend_type = 'retention worker'};

run_sql($node, q{
	CREATE ROLE alice;
	CREATE ROLE bob;
	CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN PERFORM pg_sleep(TG_ARGV[0]::float8); RETURN NULL; END$$});

# Each DELETE on the table takes that many seconds.
sub add_policy
{
	my ($table, $owner, $seconds, $database) = @_;

	add_events($node, $table, 5, $SOON, $database);
	run_sql($node, "CREATE TRIGGER linger BEFORE DELETE ON $table EXECUTE FUNCTION linger('$seconds')") if $seconds;
	run_sql($node, "ALTER TABLE $table OWNER TO $owner; SELECT retention_resume('$table')", $database);
	return;
}

sub pause_all
{
	run_sql($node, 'SELECT retention_pause()', $_) for qw(postgres second);
	wait_until($node, "SELECT count(*) = 0 $WORKERS");
	return;
}

run_sql($node, 'CREATE DATABASE second');
run_sql($node, 'CREATE EXTENSION retention', 'second');

subtest 'one role has every worker' => sub {
	add_policy('oldest', 'alice', 1000);
	wait_until($node, "SELECT count(*) = 1 $ASLEEP");
	add_policy($_, 'alice', 1000) for qw(newer newest);
	wait_until($node, "SELECT count(*) = 2 $ASLEEP");
	add_policy('hers', 'alice', 0, 'second');
	wait_until($node, q{SELECT state = 'behind' FROM retention_health}, 'second');
	is(run_sql($node, q{SELECT count(*) FROM retention_passes WHERE status <> 'running'}),
		0, 'its own policies interrupt none');

	for my $database (qw(postgres second))
	{
		wait_until($node, "SELECT count(*) = 2 $ASLEEP");
		add_policy('his', 'bob', 0, $database);
		wait_for_purge($node, 'his', $database);
		run_sql($node, q{SELECT retention_pause('his')}, $database);
		pass("another role's policy in $database is applied");
	}
	is( run_sql($node, q{SELECT DISTINCT policy ~ '^new', status, row_count, detail FROM retention_passes
			WHERE status <> 'running' AND policy <> 'his'}),
		't|more|0|the pass gave way to another policy', 'the oldest pass is left to finish');
};

subtest 'retention.enabled = off' => sub {
	configure($node, 'retention.enabled' => 'off');
	wait_until($node, "SELECT count(*) = 0 $WORKERS");
	is( run_sql($node, q{SELECT status, detail FROM retention_passes WHERE policy = 'oldest'}),
		'more|retention.enabled was turned off', 'ends a pass in mid-statement');
	pause_all();
	configure($node, 'retention.enabled' => undef, 'retention.max_workers' => 1);
};

subtest 'a pause' => sub {
	add_policy('stuck', 'alice', 1000);
	wait_until($node, "SELECT count(*) = 1 $ASLEEP");
	pause_all();
	is(run_sql($node, q{SELECT status FROM retention_passes WHERE policy = 'stuck'}), 'paused', 'does too');
};

subtest 'a slow policy shares the only worker' => sub {
	add_policy('slow', 'alice', 1.5);
	wait_until($node, "SELECT count(*) = 1 $ASLEEP");
	add_policy('often', 'bob', 0);
	wait_for_purge($node, $_) for qw(often slow);
	is(audit_is_exact($node, 'slow', 5), 't', 'its turns grow until it is done');
};

unlike(server_log($node), qr/ERROR|WARNING|terminated by signal/, 'the log is clean');

done_testing();
