# Pausing or removing a policy ends its pass in mid-statement, without preloading.  And a trigger
# cannot hide a lock timeout from the pass.

use strict;
use warnings;

use RaceTest;
use RetentionTest;
use Test::More;

my $node = start_races();
my $runner = open_session('runner');
my $pid = sql('SELECT pg_backend_pid()', $runner);
my $CALL = q{CALL retention_apply_batched('t')};
my $HANG = 'IF OLD.id = 4 THEN PERFORM pg_sleep(1000); END IF;';
my $LOCK = 'IF OLD.id = 4 THEN PERFORM pg_advisory_xact_lock(1); END IF;';
my $AWAIT_GO = 'WHILE OLD.id = 4 AND NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.01); END LOOP;';

sql('CREATE TABLE go ()');

# Six expired rows that go two at a time, in the order of their ids, and a trigger with this body.
sub fill
{
	my ($body, $options) = @_;

	sql(qq{
		DROP TABLE IF EXISTS t;
		CREATE TABLE t AS SELECT n AS id, now() - interval '9 days' + n * interval '1 s' AS at
		FROM generate_series(1, 6) n;
		CREATE OR REPLACE FUNCTION on_delete() RETURNS trigger LANGUAGE plpgsql AS \$\$
		BEGIN $body RETURN OLD; END\$\$;
		CREATE TRIGGER on_delete BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION on_delete();
		SELECT retention_add_policy('t', time_column => 'at', expire_after => '1 day', batch_rows => 2
			@{[ $options // '' ]})});
	return;
}

sub start_until
{
	my ($statement, $wait_event) = @_;

	send_sql($statement, $runner);
	wait_until($node, "SELECT wait_event = '$wait_event' FROM pg_stat_activity WHERE pid = $pid");
	return;
}

# The last pass's status and count, what the audit has of it, and the rows that are left.
sub outcome
{
	return sql(q{
		SELECT status, row_count, (SELECT sum(row_count) FROM retention_audit a WHERE a.pass_id = p.pass_id),
			(SELECT string_agg(id::text, '' ORDER BY id) FROM t)
		FROM retention_passes p ORDER BY pass_id DESC LIMIT 1});
}

for my $case (
	[ $CALL, q{retention_pause('t')}, 'paused' ],
	[ $CALL, 'retention_pause()', 'paused' ],
	[ $CALL, q{retention_remove_policy('t')}, 'more' ],
	[ q{SELECT FROM retention_apply('t')}, q{retention_pause('t')}, 'paused' ],
	[ q{SELECT FROM retention_apply()}, q{retention_pause('t')}, 'paused' ])
{
	my ($statement, $change, $status) = @{$case};

	fill($HANG);
	start_until($statement, 'PgSleep');
	sql("SELECT $change");
	is(receive($runner) . outcome(), "$status|2|2|3456", "$change ends $statement without an error");
}

subtest 'a plan is interrupted' => sub {
	sql(q{CREATE FUNCTION slow(integer) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_sleep(1000); RETURN true; END$$});
	fill('', q{, only_where => 'slow(id)'});
	start_until($CALL, 'PgSleep');
	sql(q{SELECT retention_pause('t')});
	is(receive($runner) . outcome(), 'paused|0||123456', 'and takes nothing');
};

subtest 'a trigger catches the interrupt' => sub {
	fill("BEGIN $HANG EXCEPTION WHEN query_canceled THEN END;");
	start_until($CALL, 'PgSleep');
	sql(q{SELECT retention_pause('t')});
	is(receive($runner) . outcome(), 'paused|2|2|3456', 'the batch is undone all the same');
};

subtest 'a wait for rows_per_second is ended' => sub {
	fill('', q{, rows_per_second => 1});
	sql(q{
		CREATE TABLE child AS SELECT 1 AS id FROM generate_series(1, 5000);
		SELECT retention_add_related('t', 'child', 'id')});
	send_sql($CALL, $runner);
	wait_until($node, q{SELECT phase = 'waiting for rows_per_second' FROM retention_progress});
	isnt(sql('SELECT method FROM retention_passes WHERE status = $$running$$'), '', 'a running pass shows its method');
	sql(q{SELECT retention_pause('t')});
	is(receive($runner) . sql('SELECT status FROM retention_passes ORDER BY pass_id DESC LIMIT 1'), 'paused', 'by a pause');
};

subtest 'nothing else is interrupted' => sub {
	fill($AWAIT_GO);
	sql(q{CREATE TABLE other (at date); SELECT retention_add_policy('other', time_column => 'at', expire_after => '1 day')});
	start_until(q{BEGIN; SELECT FROM retention_apply('other'); SELECT FROM retention_apply('t')}, 'PgSleep');
	sql(q{BEGIN; SELECT retention_pause('t'); ROLLBACK});
	sql(q{BEGIN; SAVEPOINT s; SELECT retention_pause('t'); ROLLBACK TO s; COMMIT});
	sql(q{SELECT retention_pause('other')});
	sql('INSERT INTO go DEFAULT VALUES');
	is(receive($runner), '', 'not by a pause that is rolled back, or is of another policy');

	close_gate(2);
	start_until('SELECT FROM pg_advisory_xact_lock(2); COMMIT', 'advisory');
	sql(q{SELECT retention_pause('t')});
	kill 'USR2', $pid;
	open_gate();
	is(receive($runner) . outcome(), 'done|6|6|', 'and a late signal cancels no later statement');
};

subtest 'a cancel that comes with a pause' => sub {
	fill($HANG);
	start_until($CALL, 'PgSleep');
	kill 'STOP', $pid;
	sql("SELECT pg_cancel_backend($pid), retention_pause('t')");
	kill 'CONT', $pid;
	like(receive($runner), qr/ERROR: +canceling statement due to user request/, 'is not lost');
};

subtest 'postgres_fdw is interrupted at a savepoint' => sub {
	plan skip_all => 'postgres_fdw is not installed' unless has_extension('postgres_fdw');
	sql(qq{
		DELETE FROM go;
		CREATE EXTENSION postgres_fdw;
		CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'postgres');
		CREATE USER MAPPING FOR postgres SERVER loopback;
		CREATE FOREIGN TABLE far () SERVER loopback OPTIONS (table_name 'go')});
	fill("PERFORM FROM far; $AWAIT_GO BEGIN PERFORM FROM far; EXCEPTION WHEN division_by_zero THEN END;");
	start_until($CALL, 'PgSleep');
	my $remote = sql(q{SELECT pid FROM pg_stat_activity WHERE application_name = 'postgres_fdw'});

	kill 'STOP', $remote;
	sql('INSERT INTO go DEFAULT VALUES');
	wait_until($node, "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
	sql(q{SELECT retention_pause('t')});
	my $output = receive($runner);
	kill 'CONT', $remote;
	is($output . outcome(), 'paused|2|2|3456', 'the lost connection does not fail the CALL');
};

# Three expired leaves of two rows.  An event trigger hangs when the second is detached or dropped.
for my $case (
	[ 'leaves', 't', q{retention_add_policy('t', time_column => 'at', expire_after => '1 day', leaves => 'detach')} ],
	[ 'a TTL', 't_ttl', q{retention_drop_table_after('t', '1 day', keep_parent => true)} ])
{
	my ($path, $policy, $add) = @{$case};

	for my $statement ('CALL retention_apply_batched', 'SELECT FROM retention_apply')
	{
		sql(qq{
			DROP TABLE IF EXISTS t, t_1, t_2, t_3;
			CREATE TABLE t (id int, at date) PARTITION BY RANGE (at);
			@{[ map { "CREATE TABLE t_$_ PARTITION OF t FOR VALUES FROM ('202$_-01-01') TO ('202$_-02-01');" } 1 .. 3 ]}
			CREATE TABLE t_new PARTITION OF t FOR VALUES FROM (current_date) TO (MAXVALUE);
			INSERT INTO t SELECT n, make_date(2020 + (n + 1) / 2, 1, 5) FROM generate_series(1, 6) n;
			SELECT $add;
			CREATE OR REPLACE FUNCTION hang() RETURNS event_trigger LANGUAGE plpgsql AS \$\$
			BEGIN
				PERFORM pg_sleep(1000) WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = to_regclass('t_2'));
			END\$\$;
			CREATE EVENT TRIGGER hang ON ddl_command_end EXECUTE FUNCTION hang()});
		sql('SET retention.allow_future_as_of = on', $runner);
		start_until("$statement('$policy', as_of => now() + interval '2 days')", 'PgSleep');
		sql("SELECT retention_pause('$policy')");
		is(receive($runner) . outcome(), 'paused|2|2|3456', "a pause ends $statement of $path in mid-drop");
		sql('DROP EVENT TRIGGER hang');
	}
}

subtest 'a statement on a shard is interrupted' => sub {
	plan skip_all => 'postgres_fdw is not installed' unless has_extension('postgres_fdw');
	fill($HANG);
	sql(q{
		SELECT retention_remove_policy('t');
		CREATE FOREIGN TABLE far_t (id int, at timestamptz) SERVER loopback OPTIONS (table_name 't');
		SELECT retention_add_policy('far_t', time_column => 'at', expire_after => '1 day', batch_rows => 2)});
	my $hangs = q{EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'postgres_fdw' AND wait_event = 'PgSleep')};

	send_sql(q{CALL retention_apply_batched('far_t')}, $runner);
	wait_until($node, "SELECT $hangs");
	sql(q{SELECT retention_pause('far_t')});
	is(receive($runner) . outcome(), 'paused|2|2|3456', 'its batch is undone');
	wait_until($node, "SELECT NOT $hangs");

	sql(q{SELECT retention_resume('far_t'); INSERT INTO t SELECT n, now() - interval '20 days' + n * interval '1 s' FROM generate_series(1, 2) n});
	send_sql(q{SELECT FROM retention_apply('far_t')}, $runner);
	wait_until($node, "SELECT $hangs");
	sql(q{SELECT retention_pause('far_t')});
	is(receive($runner) . outcome(), 'paused|2|2|3456', 'also in a function, whose earlier batches commit');
};

sql(q{SET retention.lock_timeout = '20ms'}, $runner);
for my $handler ('NULL', 'RETURN NULL', q{RAISE 'could not log'})
{
	fill("BEGIN $LOCK EXCEPTION WHEN OTHERS THEN $handler; END;");
	close_gate(1);
	sql($CALL, $runner);
	open_gate();
	is(sql(q{SELECT status, detail ~ 'locked', EXISTS (SELECT FROM t WHERE id = 4)
			FROM retention_passes ORDER BY pass_id DESC LIMIT 1}),
		'more|t|t', "a lock timeout that a trigger answers with $handler keeps the row as locked");
}

done_testing();
