# Each batch commits on one shard, and durably, so the audit is exact whatever a shard does then.

use strict;
use warnings;

use OverlapTest qw(sql sql_error start_shard in_background);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main', conf => "retention.lock_timeout = '60s'");
my %shards = map { $_ => start_shard($main, $_) } qw(east west);
my ($east, $west) = @shards{qw(east west)};
my $COLUMNS = 'id int, shard text, run int, at date, note text';
my $AGE = q{time_column => 'at', expire_after => '30 days'};
my $RUNS = "$AGE, partition_by => 'run'";
my $PASS = '(SELECT max(pass_id) FROM retention_passes)';
my $BATCHED = q{CALL retention_apply_batched('events')};

sql($main, qq{
	CREATE TABLE events ($COLUMNS) PARTITION BY LIST (shard);
	CREATE TABLE events_here PARTITION OF events FOR VALUES IN ('here')});
for my $name (sort keys %shards)
{
	sql($shards{$name}, qq{
		CREATE TABLE events ($COLUMNS, PRIMARY KEY (id));
		CREATE TABLE at_commit (id int REFERENCES events DEFERRABLE);
		CREATE TRIGGER defer BEFORE DELETE ON events EXECUTE FUNCTION defer_all();
		CREATE TABLE at_once (id int REFERENCES events)});
	sql($main, qq{
		CREATE FOREIGN TABLE events_$name PARTITION OF events FOR VALUES IN ('$name')
			SERVER $name OPTIONS (table_name 'events')});
}

# Three old runs, each with two rows on each of three servers.
sub start_over
{
	my ($options) = @_;

	sql($main, qq{
		SET client_min_messages = warning;
		TRUNCATE events CASCADE;
		INSERT INTO events SELECT id, shard, (id + 1) / 2, date '2020-01-01' + id, 'x'
		FROM generate_series(1, 6) id, unnest('{here,east,west}'::text[]) shard;
		SELECT retention_remove_policy('events', if_exists => true);
		SELECT retention_add_policy('events', $options)});
	return;
}

sub last_pass
{
	return sql($main, qq{
		SELECT status, partition_count, row_count, skipped_count FROM retention_passes WHERE pass_id = $PASS});
}

sub audit
{
	return sql($main, qq{
		SELECT string_agg(row_count::text, ' ' ORDER BY partition_key) FROM retention_audit WHERE pass_id = $PASS});
}

for my $name (sort keys %shards)
{
	for my $options ($AGE, $RUNS)
	{
		start_over($options);
		sql($shards{$name}, 'INSERT INTO at_commit VALUES (3)');
		like(sql_error($main, $BATCHED), qr/at_commit/, "$name refuses its commit: $options");
		is( sql($main, "SELECT coalesce(sum(row_count), 0) FROM retention_audit WHERE pass_id = $PASS"),
			sql($main, 'SELECT 18 - count(*) FROM events'),
			'the audit has just the rows that are gone');
	}

	start_over($RUNS);
	sql($shards{$name}, 'INSERT INTO at_once VALUES (3)');
	sql($main, $BATCHED);
	is(sql($main, 'SELECT run, count(*) FROM events GROUP BY 1'), '2|6', "a run that $name refuses stays whole");
	is(last_pass() . ' ' . audit(), 'done|2|12|6 6 6', 'the others are counted and audited once each');

	start_over($AGE);
	sql($shards{$name}, 'INSERT INTO at_once VALUES (3)');
	sql($main, $BATCHED);
	is(last_pass(), 'done|0|17|1', "a row that $name refuses keeps no row of another shard");
}

subtest 'deferred constraints refuse before any shard commits' => sub {
	my $AUDITED = "SELECT sum(row_count), 18 - (SELECT count(*) FROM events) FROM retention_audit WHERE pass_id = $PASS";

	for my $name (sort keys %shards)
	{
		sql($shards{$name}, q{
			ALTER TABLE events DISABLE TRIGGER defer;
			CREATE TABLE later (id int REFERENCES events INITIALLY DEFERRED)});
		for my $call ($BATCHED, q{SELECT retention_apply('events')})
		{
			start_over($AGE);
			sql($shards{$name}, 'INSERT INTO later VALUES (3)');
			sql($main, $call);
			is(last_pass() . ' ' . sql($main, $AUDITED), 'done|0|17|1 17|17', "a key on $name keeps its row: $call");
		}
	}
	start_over($RUNS);
	sql($east, q{
		CREATE TABLE sums (id int);
		CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			DELETE FROM public.later WHERE id = OLD.id; INSERT INTO public.sums VALUES (OLD.id); RETURN NULL; END$$;
		CREATE FUNCTION balance() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'out of balance'; END$$;
		CREATE TRIGGER add_up AFTER DELETE ON events FOR EACH ROW EXECUTE FUNCTION add_up();
		CREATE CONSTRAINT TRIGGER balance AFTER INSERT ON sums INITIALLY DEFERRED
			FOR EACH ROW WHEN (NEW.id = 3) EXECUTE FUNCTION balance();
		INSERT INTO later SELECT id FROM events});
	sql($main, q{
		CREATE FOREIGN TABLE later (id int) SERVER east;
		BEGIN; SELECT retention_apply('events'); INSERT INTO later VALUES (99); DELETE FROM later WHERE id = 99; COMMIT});
	is(last_pass() . ' ' . sql($main, $AUDITED), 'done|2|12|6 12|12',
		'so does a constraint trigger of a further table, while triggers and the caller may still rely on deferral');
	sql($east, 'DROP TRIGGER add_up ON events');
	sql($_, 'DROP TABLE later; ALTER TABLE events ENABLE TRIGGER defer') for $east, $west;
};

start_over("$RUNS, archive_set => 'note = note || ''!''', only_where => 'length(note) < 9'");
sql($main, $BATCHED);
is(sql($main, 'SELECT note, count(*) FROM events GROUP BY 1'), 'x!|18', 'an archive changes each row once');

start_over($RUNS);
sql($main, q{BEGIN; SELECT retention_apply('events'); ROLLBACK});
is(sql($main, 'SELECT count(*) FROM events'), 18, 'a rollback undoes retention_apply on all shards');
sql($main, q{SELECT retention_apply('events')});
is(last_pass(), 'done|3|18|0', 'which takes the rows of all');
like(sql($main, "SELECT method FROM retention_passes WHERE pass_id = $PASS"),
	qr/share the caller's commit/, 'and says so');

# The commit of east's part of the first run waits for an advisory lock.
sql($east, q{
	CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER gate AFTER DELETE ON events DEFERRABLE
		FOR EACH ROW EXECUTE FUNCTION wait_at_gate()});
my $gate = $east->background_psql('postgres');

for my $case ([ $west, q{UPDATE events SET note = 'pin' WHERE id = 1}, 4 ],
	[ $east, q{INSERT INTO events VALUES (0, 'east', 1, now(), 'x')}, 5 ])
{
	my ($shard, $write, $staying) = @$case;

	start_over("$RUNS, keep_if => 'note = ''pin'''");
	$gate->query_safe('SELECT pg_advisory_lock(1)');
	my $finish = in_background($main, $BATCHED);
	wait_until($east, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory'});
	sql($shard, $write);
	$gate->query_safe('SELECT pg_advisory_unlock(1)');
	$finish->();
	is(sql($main, 'SELECT count(*) FROM events'), $staying, "a run stops between two shards after: $write");
	is(last_pass() . ' ' . audit(), 'done|2|14|0 2 6 6', 'and its part is audited');
}
$gate->quit;

# With a slow WAL writer, a crash loses the commits that did not wait for the disk.
sql($west, qq{CREATE TABLE attic ($COLUMNS)});
$west->append_conf('postgresql.conf',
	"synchronous_commit = off\nwal_writer_delay = '10s'\nbgwriter_lru_maxpages = 0\nautovacuum = off");
start_over($AGE);
$west->restart;

sub after_crash
{
	my ($policy, $table) = @_;

	sql($main, "CALL retention_apply_batched('$policy')");
	$west->stop('immediate');
	$west->start;
	return sql($west, "SELECT count(*) FROM $table");
}

is(after_crash('events', 'events'), 0, 'a crash of the shard brings no purged row back');
sql($main, qq{
	CREATE FOREIGN TABLE attic ($COLUMNS) SERVER west;
	CREATE TABLE inbox ($COLUMNS);
	INSERT INTO inbox (id, at) SELECT id, '2020-01-01' FROM generate_series(1, 5) id;
	SELECT retention_add_policy('inbox', $AGE, move_to => 'attic')});
is(after_crash('inbox', 'attic'), 5, 'and loses no moved row');

done_testing();
