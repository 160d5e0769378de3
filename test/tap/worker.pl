# The worker at its daily job: what it runs and when, fairness, the off switch, and staying out of
# the way.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main');
my $SOON = q{run_every => '200 ms'};
my $SLOW = "$SOON, rows_per_second => 50";
my $NO_WORKER = q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'retention worker'};

subtest 'every database is served, with no set-up' => sub {
	run_sql($node, 'CREATE DATABASE second');
	run_sql($node, q{ALTER DATABASE second SET default_transaction_isolation = 'serializable'});
	run_sql($node, 'CREATE EXTENSION retention', 'second');
	add_events($node, 'events', 500, $SOON, $_) for qw(postgres second);
	for my $database (qw(postgres second))
	{
		wait_for_purge($node, 'events', $database);
		is(audit_is_exact($node, 'events', 500, $database), 't', "$database is purged and audited");
		is( health($node, 'events', q{rows_total, worker_seen_at > now() - interval '1 min'}, $database),
			'500|t', 'and the health view shows it');
	}
	wait_until($node, q{SELECT count(*) >= 3 FROM retention_passes WHERE policy = 'events'});
	my @lines = server_log($node) =~ /LOG: +(retention policy "events".*)/g;
	is(scalar @lines, 2, 'only passes that took rows are logged');
	like($lines[0], qr/purge of public.events took 500 rows .*: done/, 'with what they took');
	run_sql($node, q{SELECT retention_pause()}, $_) for qw(postgres second);
};

subtest 'what must not run' => sub {
	add_events($node, 'by_hand', 5, "$SOON, manual => true");
	add_events($node, 'on_pause', 5, "$SOON, paused => true");
	add_events($node, 'hourly', 5, 'batch_rows => 1');
	run_sql($node, q{CALL retention_apply_batched('hourly', row_limit => 1)});
	wait_for_worker($node);
	is(run_sql($node, 'SELECT count(*) FROM by_hand'), 15, 'a manual policy');
	is(run_sql($node, 'SELECT count(*) FROM on_pause'), 15, 'a paused one');
	is(run_sql($node, 'SELECT count(*) FROM hourly'), 14, 'one in its first period, even after a trial');

	run_sql($node, q{SELECT retention_resume('on_pause'), retention_alter_policy('hourly', run_every => '1s')});
	wait_for_purge($node, $_) for qw(on_pause hourly);
	pass('resuming and altering are heard of');
	run_sql($node, 'SELECT retention_pause()');
};

subtest 'a failing policy backs off, says why, and recovers' => sub {
	add_events($node, 'faulty', 5, "$SOON, paused => true");
	run_sql($node, q{
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not today'; END$$;
		CREATE TRIGGER refuse BEFORE DELETE ON faulty EXECUTE FUNCTION refuse();
		SELECT retention_resume('faulty')});
	wait_until($node, q{SELECT consecutive_failures >= 3 FROM retention_health WHERE policy = 'faulty'});
	like(health($node, 'faulty', 'state, problem'), qr/^failing\|.*not today/, 'the cause shows');
	like(server_log($node), qr/WARNING: +retention policy "faulty" failed: .*not today/, 'and is logged');
	is( run_sql($node, q{
			SELECT bool_and(wait >= interval '200 ms' * 2 ^ (n - 2))
			FROM (SELECT started_at - lag(finished_at) OVER w AS wait, row_number() OVER w AS n
				  FROM retention_passes WHERE policy = 'faulty' WINDOW w AS (ORDER BY pass_id)) p}),
		't', 'the wait doubles');
	wait_for_worker($node);
	pass('it delays no other policy');

	run_sql($node, 'DROP TRIGGER refuse ON faulty');
	wait_for_purge($node, 'faulty');
	is(health($node, 'faulty', 'consecutive_failures'), 0, 'a retry succeeds');
	run_sql($node, 'SELECT retention_pause()');
};

subtest 'a policy that hangs in one statement delays no other' => sub {

	add_events($node, 'stuck', 5, "$SOON, paused => true");
	run_sql($node, q{
		CREATE TABLE gate (open boolean);
		CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END$$;
		CREATE TRIGGER linger BEFORE DELETE ON stuck EXECUTE FUNCTION linger();
		SELECT retention_resume('stuck')});
	wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	is( run_sql($node, q{SELECT backend_type, query FROM pg_stat_activity JOIN retention_progress USING (pid)}),
		'retention worker|retention: applying policy "stuck"', 'pg_stat_activity names the policy');
	wait_for_worker($node, $_) for qw(postgres second);
	like(health($node, 'stuck', 'state, problem'), qr/^behind\|.*a pass is \w+/, 'it shows as behind');
	run_sql($node, 'INSERT INTO gate VALUES (true)');
	wait_for_purge($node, 'stuck');
	run_sql($node, 'SELECT retention_pause()');
};

subtest 'a slow pass gives way' => sub {
	add_events($node, 'slow', 20000, $SLOW);
	wait_for_progress($node, 'slow');
	run_sql($node, qq{SELECT retention_add_policy('slow', name => 'same_table', time_column => 'at',
		expire_after => '1 year', $SOON)});
	wait_until($node, q{SELECT last_success IS NOT NULL FROM retention_health WHERE policy = 'same_table'});
	pass('to a policy on the same table');
	run_sql($node, q{SELECT retention_remove_policy('same_table')});

	configure($node, 'retention.max_workers' => 1);
	wait_for_worker($node, $_) for qw(postgres second);
	pass('and to other policies and databases, if there is only one worker');
	configure($node, 'retention.max_workers' => undef);
	is( run_sql($node, q{SELECT count(*) > 0 FROM retention_passes
			WHERE policy = 'slow' AND status = 'more' AND detail ~ 'gave way'}),
		't', 'its passes say so');
	is(run_sql($node, q{SELECT count(*) FROM retention_passes WHERE status = 'busy'}), 0, 'no pass was wasted');
};

subtest 'the off switch' => sub {
	wait_for_progress($node, 'slow');
	configure($node, 'retention.enabled' => 'off');
	wait_until($node, $NO_WORKER);
	wait_until($node, q{SELECT problem ~ 'retention.enabled is off' FROM retention_health WHERE policy = 'slow'});
	is(run_sql($node, 'SELECT count(*) > 10 FROM slow'), 't', 'stops a pass in the middle');
	is( run_sql($node, q{SELECT fix FROM retention_check('slow') WHERE problem ~ 'nothing will run'}),
		'ALTER SYSTEM SET retention.enabled = on;', 'retention_check finds it');

	run_sql($node, q{SELECT retention_alter_policy('slow', reset => 'rows_per_second')});
	configure($node, 'retention.enabled' => undef);
	wait_for_purge($node, 'slow');
	is(audit_is_exact($node, 'slow', 20000), 't', 'and back on, the purge is finished');
	run_sql($node, 'SELECT retention_pause()');
};

subtest 'databases can be copied and dropped, even in mid-pass' => sub {
	add_events($node, 'slow', 20000, $SLOW, 'second');
	wait_for_progress($node, 'slow', 'second');
	run_sql($node, 'CREATE DATABASE copy TEMPLATE second');
	run_sql($node, 'CREATE DATABASE plain');
	run_sql($node, 'SELECT retention_resume()', 'copy');
	wait_for_progress($node, 'slow', 'copy');
	is(audit_is_exact($node, 'slow', 20000, 'copy'), 't', 'a copy is served');
	run_sql($node, "DROP DATABASE $_") for qw(copy plain);

	wait_for_progress($node, 'slow', 'second');
	run_sql($node, 'DROP EXTENSION retention', 'second');
	wait_until($node, "$NO_WORKER AND datname = 'second'");
	run_sql($node, 'CREATE EXTENSION retention', 'second');
	wait_for_worker($node, 'second');
	pass('so can the extension');
	run_sql($node, 'DROP DATABASE second');
};

subtest 'table TTLs' => sub {
	run_sql($node, q{
		CREATE TABLE scratch AS SELECT 1 AS n;
		CREATE TABLE pinned (n int);
		CREATE VIEW pin AS TABLE pinned;
		SELECT retention_alter_policy(retention_drop_table_after(t, '1 ms'), run_every => '200 ms')
		FROM unnest('{scratch, pinned}'::regclass[]) t});
	wait_until($node, q{SELECT to_regclass('scratch') IS NULL});
	wait_until($node, q{SELECT last_success IS NOT NULL FROM retention_health WHERE policy = 'pinned_ttl'});
	like(health($node, 'pinned_ttl', 'problem'), qr/pinned is not dropped.*\bpin\b/, 'one that cannot drop says why');
	run_sql($node, 'DROP VIEW pin');
	wait_until($node, q{SELECT to_regclass('pinned') IS NULL});
};

subtest 'mask_first' => sub {
	add_events($node, 'hot', 5, "$SOON, mask_first => true, paused => true");
	run_sql($node, q{
		CREATE TABLE cold AS TABLE hot;
		SELECT retention_create_overlap('both_copies', 'at', '{hot, cold}'), retention_resume('hot')});
	wait_for_purge($node, 'hot');
	is(run_sql($node, 'SELECT count(*), (SELECT count(*) FROM retention_masks) FROM both_copies'),
		'15|0', 'the worker masks, purges and clears');
	run_sql($node, 'SELECT retention_pause()');
};

subtest 'a database that is set to read-only is left alone' => sub {
	run_sql($node, 'CREATE DATABASE frozen');
	run_sql($node, 'CREATE EXTENSION retention', 'frozen');
	add_events($node, 'events', 5, "$SOON, paused => true", 'frozen');
	run_sql($node, 'ALTER DATABASE frozen SET default_transaction_read_only = on');
	wait_until($node, "$NO_WORKER AND datname = 'frozen'");
	run_sql($node, q{BEGIN READ WRITE; SELECT retention_resume('events'); COMMIT}, 'frozen');
	wait_until($node, q{SELECT state = 'behind' FROM retention_health}, 'frozen');
	like(health($node, 'events', 'rows_total, problem', 'frozen'), qr/^0\|.*read_only/, 'and says so');
};

subtest 'history is pruned' => sub {
	my $audit = q{SELECT count(*) > 0 FROM retention_audit WHERE action <> 'prune'};

	is(run_sql($node, 'SELECT count(*) > 0 FROM retention_passes'), 't', 'not before its time');
	configure($node, 'retention.keep_passes' => '1 ms');
	wait_until($node, 'SELECT count(*) = 0 FROM retention_passes');
	is(run_sql($node, $audit), 't', 'the audit stays');
	is(health($node, 'slow', 'rows_total'), 20000, 'and so does the counter');
	configure($node, 'retention.keep_audit' => '1 ms');
	wait_until($node, "SELECT NOT ($audit)");
	like(($node->psql('postgres', 'ALTER SYSTEM SET retention.keep_audit = 365'))[2],
		qr/a number has no unit/, 'a bare number is refused');
};

done_testing();
