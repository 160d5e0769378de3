# A purge that "workers" shares among processes keeps every promise, whichever of them fails.
#
# The policy's condition calls a gate, at which each process waits in mid-batch once it reaches a
# row beyond the gate's mark.

use strict;
use warnings;

use IPC::Run;
use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_node('main', conf => "max_worker_processes = 3\nlog_statement = none\nautovacuum = off");
my $HELPERS = q{FROM pg_stat_activity WHERE backend_type = 'retention helper'};
my $LEADER = q{FROM pg_stat_activity WHERE application_name = 'leader'};
my $EXPIRED = 6000;
my $BY_INDEX =
  'CREATE INDEX ON t (at); ALTER ROLE alice SET enable_seqscan = off; ALTER ROLE alice SET enable_bitmapscan = off';
my $BY_BLOCKS = 'ALTER ROLE alice RESET enable_seqscan';

run_sql($node, q{
	CREATE ROLE alice LOGIN;
	GRANT CREATE ON SCHEMA public TO alice;
	CREATE SEQUENCE mark;
	GRANT SELECT ON mark TO alice;
	CREATE FUNCTION gate(id integer) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF current_user <> 'alice' THEN
			RAISE 'a batch ran as %', current_user;
		END IF;
		WHILE id > (SELECT last_value FROM public.mark) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN true;
	END $$});

sub move_gate
{
	my ($mark) = @_;

	return run_sql($node, "SELECT setval('mark', $mark)");
}

sub start_psql
{
	my ($name, $sql) = @_;

	return IPC::Run::start(
		[ 'psql', '-qX', '-d', $node->connstr('postgres') . " user=alice application_name=$name", '-c', $sql ],
		'<', \undef, '>', \my $output, '2>&1');
}

# Rows are wide, so that there are many ranges of blocks.  Options: layout, sql, policy.
sub fill
{
	my (%options) = @_;

	move_gate(1000);
	run_sql($node, qq{
		DROP TABLE IF EXISTS t;
		TRUNCATE _retention.audit, _retention.pass;
		SET ROLE alice;
		CREATE TABLE t (id integer, at timestamptz, filler char(600) DEFAULT '') @{[ $options{layout} // '' ]};
		INSERT INTO t SELECT g, now() - interval '9 days' + g * interval '1 s' FROM generate_series(1, $EXPIRED) g;
		INSERT INTO t SELECT -g, now() FROM generate_series(1, 10) g;
		@{[ $options{sql} // $BY_INDEX ]};
		ANALYZE t;
		SELECT retention_add_policy('t', time_column => 'at', expire_after => '1 day', only_where => 'gate(id)',
			batch_rows => 50, @{[ $options{policy} // 'workers => 2' ]})});
	return;
}

# Returns when the leader and that many helpers stand at the gate.
sub start_pass
{
	my ($helpers, $arguments) = @_;
	my $leader = start_psql('leader', "CALL retention_apply_batched('t'@{[ $arguments // '' ]})");

	wait_until($node, qq{
		SELECT (SELECT count(*) $HELPERS AND wait_event = 'PgSleep') = $helpers
			AND EXISTS (SELECT $LEADER AND wait_event = 'PgSleep')});
	return $leader;
}

sub finish_pass
{
	my ($leader) = @_;

	move_gate($EXPIRED);
	$leader->finish;
	wait_until($node, "SELECT count(*) = 0 $HELPERS");
	return;
}

sub rows_left
{
	return run_sql($node, 'SELECT count(*) FROM t');
}

sub books_are_exact
{
	my ($status) = @_;

	is( run_sql($node, qq{
			SELECT p.status, p.row_count + (SELECT count(*) FROM t) - 10, a.row_count = p.row_count, a.run_by,
				p.batch_count >= p.row_count / 50
			FROM retention_passes p JOIN retention_audit a USING (pass_id)}),
		"$status|$EXPIRED|t|alice|t",
		"the pass is $status, and it and its one row of the audit count what is gone");
	return;
}

sub all_is_done
{
	is(rows_left(), 10, 'only the fresh rows are left');
	books_are_exact('done');
	return;
}

my $LEAVES = q{PARTITION BY RANGE (id);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3000);
	CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (3000) TO (4000);
	CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (4000) TO (MAXVALUE)};

for my $case ([ 'an index', sql => $BY_INDEX ], [ 'blocks', sql => $BY_BLOCKS ], [ 'leaves', layout => $LEAVES ])
{
	my ($name, @options) = @{$case};

	subtest "three processes share $name" => sub {
		fill(@options, policy => 'workers => 3');
		finish_pass(start_pass(2));
		all_is_done();
		is(run_sql($node, 'SELECT rows_total FROM retention_health'), $EXPIRED, 'the health view counts them all');
	};
}

subtest 'with batches of the default size' => sub {
	fill(sql => q{
		ALTER TABLE t DROP filler;
		INSERT INTO t SELECT 1, now() - interval '20 days' + g * interval '1 s' FROM generate_series(1, 70000) g;
		INSERT INTO t SELECT 2000, now() - interval '8 days' + g * interval '1 s' FROM generate_series(1, 30000) g;
		} . $BY_INDEX);
	run_sql($node, q{SELECT retention_alter_policy('t', reset => 'batch_rows')});
	finish_pass(start_pass(1));
	is(rows_left(), 10, 'only the fresh rows are left');
	is(audit_is_exact($node, 't', $EXPIRED + 100_000), 't', 'and the audit is exact');
};

subtest 'it takes the slots that are free' => sub {
	fill(policy => 'workers => 50');
	finish_pass(start_pass(2));
	all_is_done();
};

for my $signal (qw(cancel terminate))
{
	subtest "$signal a helper" => sub {
		fill();
		my $leader = start_pass(1);

		run_sql($node, "SELECT pg_${signal}_backend(pid) $HELPERS");
		wait_until($node, "SELECT count(*) = 0 $HELPERS");
		finish_pass($leader);
		all_is_done();
	};

	subtest "$signal the leader" => sub {
		fill();
		my $leader = start_pass(1);

		run_sql($node, "SELECT pg_${signal}_backend(pid) $LEADER");
		$leader->finish;
		wait_until($node, "SELECT count(*) = 0 $HELPERS");
		wait_until($node, "SELECT count(*) = 0 $LEADER");
		books_are_exact('interrupted');
	};
}

subtest 'a crash' => sub {
	fill();
	my $leader = start_pass(1);

	move_gate(3000);
	wait_until($node, 'SELECT rows_done > 2500 FROM retention_progress');
	$node->stop('immediate');
	$leader->finish;
	$node->start;
	books_are_exact('interrupted');
	finish_pass(start_psql('leader', q{CALL retention_apply_batched('t')}));
	is(rows_left(), 10, 'the next pass finishes');
	is(audit_is_exact($node, 't', $EXPIRED), 't', 'and the audit is exact');
};

subtest 'a pause stops them all' => sub {
	fill();
	my $leader = start_pass(1);
	my $before = rows_left();

	run_sql($node, q{SELECT retention_pause('t')});
	$leader->finish;
	wait_until($node, "SELECT count(*) = 0 $HELPERS");
	is(rows_left(), $before, 'in mid-statement, and their batches are undone');
	books_are_exact('paused');
};

subtest 'a hold binds them all' => sub {
	fill();
	my $leader = start_pass(1);
	my $holder = start_psql('holder', q{SELECT retention_hold('t', 'audit', 'id > 2000 AND id % 10 = 0')});

	wait_until($node, q{SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE application_name = 'holder'});
	move_gate(1500);
	$holder->finish;
	finish_pass($leader);
	is(run_sql($node, 'SELECT count(*) FROM t WHERE id > 2000 AND id % 10 = 0'), 400, 'the held rows stay');
	books_are_exact(run_sql($node, q{SELECT status FROM retention_passes WHERE status IN ('done', 'more')}));
};

subtest 'a table that is rewritten in mid-pass' => sub {
	fill(sql => "$BY_BLOCKS; ALTER ROLE alice SET retention.lock_timeout = '1 min'");
	my $leader = start_pass(1);
	my $vacuum = start_psql('vacuum', 'VACUUM FULL t');

	wait_until($node, q{SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE application_name = 'vacuum'});
	finish_pass($leader);
	$vacuum->finish;
	all_is_done();
	run_sql($node, 'ALTER ROLE alice RESET retention.lock_timeout');
};

subtest 'a locked row is skipped' => sub {
	fill();
	my $locker = start_psql('locker', 'SELECT FROM t WHERE id IN (2000, 3000, 4000) FOR UPDATE; SELECT gate(1e6::int)');

	wait_until($node, q{SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE application_name = 'locker'});
	finish_pass(start_pass(1));
	is(rows_left(), 13, 'all others go');
	books_are_exact('more');
	move_gate(1_000_000);
	$locker->finish;
};

subtest 'time_limit holds for helpers' => sub {
	fill();
	my $leader = start_pass(1, q{, time_limit => '3 s'});
	my $before = rows_left();

	wait_until($node, "SELECT clock_timestamp() > query_start + interval '3.5 s' $LEADER");
	finish_pass($leader);
	cmp_ok($before - rows_left(), '<=', 100, 'each ends the batch that it had begun');
	books_are_exact('more');
};

for my $case (
	[ 'rows_per_second', policy => 'workers => 2, rows_per_second => 1000000' ],
	[ "a condition that reads the session's settings",
		policy => q{workers => 2, keep_if => $$current_setting('application_name') = 'other'$$} ],
	[ 'max_parallel_workers = 0', sql => "$BY_INDEX; ALTER ROLE alice SET max_parallel_workers = 0" ])
{
	my ($name, @options) = @{$case};

	subtest "with $name, the leader does it all" => sub {
		fill(@options);
		move_gate(5000);
		my $leader = start_pass(0);

		is(run_sql($node, "SELECT count(*) $HELPERS"), 0, 'no helper is started');
		finish_pass($leader);
		all_is_done();
	};
}

subtest 'without a free slot, the leader does it all' => sub {
	run_sql($node, 'ALTER ROLE alice RESET ALL; ALTER SYSTEM SET max_worker_processes = 0');
	$node->restart;
	fill();
	finish_pass(start_pass(0));
	all_is_done();
};

subtest 'the background worker can lead' => sub {
	run_sql($node, q{
		ALTER SYSTEM SET max_worker_processes = 8;
		ALTER SYSTEM SET shared_preload_libraries = 'retention'});
	fill(policy => q{workers => 2, run_every => '100 ms'});
	$node->restart;
	wait_until($node, "SELECT count(*) = 1 $HELPERS AND wait_event = 'PgSleep'");
	configure($node, 'retention.enabled' => 'off');
	wait_until($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type ~ 'retention (helper|worker)'});
	is(run_sql($node, 'SELECT status FROM retention_passes'), 'more', 'retention.enabled = off ends its helpers too');
	configure($node, 'retention.enabled' => undef);
	move_gate($EXPIRED);
	wait_for_purge($node, 't');
	is(audit_is_exact($node, 't', $EXPIRED), 't', 'and the audit is exact');
};

unlike(server_log($node), qr/a batch ran as|WARNING(?!.*which ends with it)|terminated by signal/, 'the log is clean');

done_testing();
