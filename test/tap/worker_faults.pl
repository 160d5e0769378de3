# The worker under faults and beside a standby: each ends in a finished purge with an exact audit.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main', streaming => 1, conf => "wal_writer_delay = '20ms'");
my $ROWS = 20000;
my $SLOW = q{run_every => '200 ms', rows_per_second => 200};

sub finish
{
	my ($server, $table) = @_;

	run_sql($server, "SELECT retention_alter_policy('$table', reset => 'rows_per_second')");
	wait_for_purge($server, $table);
	is(audit_is_exact($server, $table, $ROWS), 't', 'the purge is finished, with an exact audit');
	is(health($server, $table, 'rows_total'), $ROWS, 'and an exact counter');
	run_sql($server, "SELECT retention_pause('$table')");
	return;
}

sub wait_for_interrupted
{
	my ($server, $table, $count) = @_;

	wait_until($server,
		"SELECT count(*) = $count FROM retention_passes WHERE policy = '$table' AND status = 'interrupted'");
	wait_for_progress($server, $table);
	return;
}

subtest 'a terminated or cancelled worker' => sub {
	add_events($node, 'killed', $ROWS, $SLOW);
	run_sql($node, 'SELECT pg_terminate_backend(' . wait_for_progress($node, 'killed') . ')');
	wait_for_interrupted($node, 'killed', 1);
	run_sql($node, 'SELECT pg_cancel_backend(' . wait_for_progress($node, 'killed') . ')');
	wait_for_interrupted($node, 'killed', 2);
	finish($node, 'killed');
};

subtest 'a terminated launcher' => sub {
	add_events($node, 'orphan', $ROWS, $SLOW);
	wait_for_progress($node, 'orphan');
	run_sql($node,
		q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'retention launcher'});
	finish($node, 'orphan');
};

subtest 'a crashed server' => sub {
	add_events($node, 'crashed', $ROWS, $SLOW);
	wait_for_progress($node, 'crashed');
	$node->stop('immediate');

	# This is how pg_upgrade starts a server.
	$node->command_ok([ 'pg_ctl', '-w', '-D', $node->data_dir, '-l', $node->logfile, '-o', '-b', 'start' ],
		'start for an upgrade');
	is(run_sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'retention'}),
		0, 'nothing runs during pg_upgrade');
	like(health($node, 'crashed', 'problem'), qr/interrupted/, 'the health view shows the crash');
	$node->command_ok([ 'pg_ctl', '-w', '-D', $node->data_dir, 'stop' ], 'stop');

	$node->start;
	wait_for_interrupted($node, 'crashed', 1);
	finish($node, 'crashed');
};

subtest 'no worker slots' => sub {
	my $parallel = q{FROM pg_stat_activity WHERE backend_type = 'parallel worker'};

	# Two launchers have a slot each, and a parallel query takes the third.
	configure($node, 'retention.enabled' => 'off', max_worker_processes => 3);
	$node->restart;
	my $hog = $node->background_psql('postgres');
	$hog->query_safe(q{SELECT set_config(name, 'on', false) FROM pg_settings
		WHERE name IN ('force_parallel_mode', 'debug_parallel_query')});
	$hog->query_until(qr/sent/, "\\set ON_ERROR_STOP off\n\\echo sent\nSELECT pg_sleep(600);\n");
	wait_until($node, "SELECT count(*) = 1 $parallel");
	configure($node, 'retention.enabled' => undef);
	add_events($node, 'starved', $ROWS, $SLOW);
	wait_until($node, q{SELECT state = 'behind' FROM retention_health WHERE policy = 'starved'});
	like(health($node, 'starved', 'problem'), qr/raise max_worker_processes/, 'the health view says so');
	like(server_log($node), qr/WARNING: +retention is out of background worker slots/, 'and so does the log');
	run_sql($node, "SELECT pg_cancel_backend(leader_pid) $parallel");
	$hog->quit;
	finish($node, 'starved');
	configure($node, max_worker_processes => undef);
	$node->restart;
};

subtest 'the application is not the victim of a deadlock' => sub {
	my $application = $node->background_psql('postgres');

	# The batch locks a row of "knotted", then waits in its trigger for the application's row.
	add_events($node, 'knotted', 5, q{run_every => '200 ms', paused => true});
	run_sql($node, q{
		CREATE TABLE tally AS SELECT 0 AS n;
		CREATE TABLE gate (open boolean);
		CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
			UPDATE tally SET n = n + 1;
			RETURN NULL;
		END$$;
		CREATE TRIGGER tally AFTER DELETE ON knotted FOR EACH ROW EXECUTE FUNCTION tally()});
	$application->query_safe(q{SET deadlock_timeout = '1 min'; BEGIN; UPDATE tally SET n = n + 100});
	run_sql($node, q{SELECT retention_resume('knotted')});
	wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	$application->query_until(qr/sent/, "\\echo sent\nUPDATE knotted SET at = now() WHERE id = 1;\n");
	wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'});
	run_sql($node, 'INSERT INTO gate VALUES (true)');
	$application->query_safe('COMMIT');
	$application->quit;
	wait_until($node, 'SELECT count(*) = 11 FROM knotted');
	is(run_sql($node, 'SELECT n, (SELECT min(id) FROM knotted) FROM tally'), '104|1',
		'its transaction commits, its row stays, and the rest go');
	run_sql($node, q{SELECT retention_pause('knotted')});
};

my $standby = start_standby($node, 'standby');

subtest 'a paused standby pauses the pass' => sub {
	my $waiting = q{SELECT phase = 'waiting for a standby' FROM retention_progress};

	configure($node, 'retention.max_replica_lag' => '300ms');
	add_events($node, 'lagging', $ROWS, $SLOW);
	my $pid = wait_for_progress($node, 'lagging');
	run_sql($standby, 'SELECT pg_wal_replay_pause()');
	wait_until($node, $waiting);
	my $remaining = run_sql($node, 'SELECT count(*) FROM lagging');
	wait_until($node, q{SELECT state = 'behind' AND problem ~ 'waiting for a standby'
		FROM retention_health WHERE policy = 'lagging'});
	wait_until($node, "SELECT xact_start IS NULL AND backend_xmin IS NULL FROM pg_stat_activity WHERE pid = $pid");
	is(run_sql($node, q{SELECT pg_sleep(0.5); SELECT count(*) FROM lagging}), "\n$remaining",
		'it takes nothing, and holds no transaction');

	run_sql($standby, 'SELECT pg_wal_replay_resume()');
	wait_until($node, "SELECT count(*) < $remaining FROM lagging");
	is(run_sql($node, 'SELECT pid FROM retention_progress'), $pid, 'the same pass then goes on');
	finish($node, 'lagging');
};

subtest 'a promoted standby' => sub {
	add_events($node, 'promoted', $ROWS, $SLOW);
	wait_for_progress($node, 'promoted');
	$node->wait_for_catchup($standby, 'replay', $node->lsn('insert'));
	is( run_sql($standby, q{SELECT count(*), (SELECT count(*) FROM retention_progress)
			FROM pg_stat_activity WHERE backend_type ~ 'retention'}),
		'0|0', 'runs nothing before');
	is(health($standby, 'promoted', 'rows_total > 0'), 't', 'but can be monitored');
	$node->stop('immediate');
	$standby->promote;
	wait_for_interrupted($standby, 'promoted', 1);
	finish($standby, 'promoted');
};

done_testing();
