# The local server crashes after it has told a shard to commit, and before it commits itself.

use strict;
use warnings;

use OverlapTest qw(sql link_server start_shard in_background);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

# With a slow WAL writer, the crash would also lose earlier batches that did not wait for the disk.
my $main = start_node('main', conf => "retention.lock_timeout = '60s'\nwal_writer_delay = '10s'");
my $east = start_shard($main, 'east');
my $COLUMNS = 'id int, run int, at timestamptz';
my $AGE = q{time_column => 'at', expire_after => '30 days', batch_rows => 10};

# Four old runs of ten rows, and a fresh one.  A run's rows have one time, so that it is one batch
# even if a slow machine shrinks the batches.
my $SAMPLE = q{SELECT id, run, CASE WHEN run <= 4 THEN date '2020-01-01' + run ELSE now() END
	FROM generate_series(1, 5) run, generate_series(run * 10 - 9, run * 10) id};

# The shard's COMMIT of the batch that has row 25 waits for the gate, an advisory lock.
sql($east, qq{
	CREATE TABLE events ($COLUMNS);
	CREATE TABLE attic ($COLUMNS);
	CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	CREATE TRIGGER defer BEFORE DELETE ON events EXECUTE FUNCTION defer_all();
	CREATE CONSTRAINT TRIGGER gate AFTER DELETE ON events DEFERRABLE
		FOR EACH ROW WHEN (OLD.id = 25) EXECUTE FUNCTION wait_at_gate();
	CREATE CONSTRAINT TRIGGER attic_gate AFTER INSERT ON attic INITIALLY DEFERRED
		FOR EACH ROW WHEN (NEW.id = 25) EXECUTE FUNCTION wait_at_gate()});
my $gate = $east->background_psql('postgres');

sub crash_in_commit
{
	my ($policy) = @_;

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	my $finish = in_background($main, "CALL retention_apply_batched('$policy')");
	wait_until($east,
		q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND query ~ '^COMMIT'});
	$main->stop('immediate');
	$finish->();
	$gate->query_safe('SELECT pg_advisory_unlock(1)');
	wait_until($east, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'postgres_fdw'});
	$main->start;
	return;
}

sub statuses_after_next_pass
{
	my ($policy) = @_;

	return sql($main, qq{
		CALL retention_apply_batched('$policy');
		SELECT string_agg(status, ' ' ORDER BY pass_id) FROM retention_passes WHERE policy = '$policy'});
}

sub audited
{
	my ($policy) = @_;

	return sql($main, "SELECT sum(row_count) FROM retention_audit WHERE policy = '$policy'");
}

sub ids
{
	my ($node, $table) = @_;

	return sql($node, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM $table");
}

for my $case ([ rows => $AGE ], [ runs => "$AGE, partition_by => 'run'" ])
{
	my ($table, $options) = @$case;

	subtest "a purge of $table" => sub {
		sql($east, "TRUNCATE events; INSERT INTO events $SAMPLE");
		sql($main, qq{
			CREATE FOREIGN TABLE $table ($COLUMNS) SERVER east OPTIONS (table_name 'events');
			SELECT retention_add_policy('$table', $options, keep_if => 'run = 1')});
		crash_in_commit($table);
		is(ids($east, 'events'), "@{[ 1 .. 10, 31 .. 50 ]}", 'the shard has committed the batch');
		is(audited($table), 10, 'the audit lacks that batch only');
		is(statuses_after_next_pass($table), 'interrupted done', 'the next pass finishes');
		is(ids($east, 'events'), "@{[ 1 .. 10, 41 .. 50 ]}", 'kept and fresh rows stay');
		is(audited($table), 20, 'and no row is audited twice');
	};
}

subtest 'a move to the shard' => sub {
	sql($main, qq{
		CREATE FOREIGN TABLE attic ($COLUMNS) SERVER east;
		CREATE TABLE inbox ($COLUMNS);
		INSERT INTO inbox $SAMPLE;
		SELECT retention_add_policy('inbox', $AGE, partition_by => 'run', move_to => 'attic')});
	crash_in_commit('inbox');
	is(ids($east, 'attic'), "@{[ 1 .. 30 ]}", 'the shard has committed the batch');
	is(ids($main, 'inbox'), "@{[ 21 .. 50 ]}", 'which alone is on both servers');
	is(statuses_after_next_pass('inbox'), 'interrupted done', 'the next pass finishes');
	is(ids($main, 'inbox'), "@{[ 41 .. 50 ]}", 'fresh rows stay');
	is(ids($east, 'attic'), "@{[ 1 .. 20, (map { ($_, $_) } 21 .. 30), 31 .. 40 ]}",
		'no row is lost, and one batch is moved twice');
	is(audited('inbox'), 40, 'the audit counts each row once');
};

# The second shard's commit stops at the gate, and never completes.
subtest 'a crash between the commits of two shards' => sub {
	my $all = '(TABLE odd UNION ALL TABLE even) t';

	sql($east, qq{
		CREATE SEQUENCE commits;
		CREATE FUNCTION lose_second() RETURNS trigger LANGUAGE plpgsql AS \$\$BEGIN
			IF nextval('public.commits') = 2 THEN PERFORM pg_advisory_xact_lock(1); RAISE 'lost'; END IF;
			RETURN NULL;
		END\$\$});
	sql($main, qq{CREATE TABLE spread ($COLUMNS) PARTITION BY LIST ((id % 2))});
	for my $parity (0, 1)
	{
		my $name = $parity ? 'odd' : 'even';

		sql($east, qq{
			CREATE TABLE $name ($COLUMNS);
			INSERT INTO $name $SAMPLE WHERE id % 2 = $parity;
			CREATE TRIGGER defer BEFORE DELETE ON $name EXECUTE FUNCTION defer_all();
			CREATE CONSTRAINT TRIGGER gate AFTER DELETE ON $name DEFERRABLE
				FOR EACH ROW WHEN (OLD.id IN (25, 26)) EXECUTE FUNCTION lose_second()});
		link_server($main, $east, $name);
		sql($main, "CREATE FOREIGN TABLE $name PARTITION OF spread FOR VALUES IN ($parity) SERVER $name");
	}
	sql($main, "SELECT retention_add_policy('spread', $AGE, partition_by => 'run')");
	crash_in_commit('spread');
	is(sql($east, "SELECT count(*) FROM $all WHERE run = 3"), 5, 'one shard has committed its part');
	is(statuses_after_next_pass('spread'), 'interrupted done', 'the next pass finishes');
	is(ids($east, $all), "@{[ 41 .. 50 ]}", 'fresh rows stay');
	is(audited('spread'), 40, 'and the audit lacks nothing');
};

$gate->quit;
done_testing();
