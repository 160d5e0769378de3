# Shards that are locked, written to or down, and what a policy over them refuses.

use strict;
use warnings;

use OverlapTest qw(sql sql_error link_server in_background);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw', 'file_fdw');

my $main = start_node('main');
sql($main, 'CREATE EXTENSION postgres_fdw');
my $east = new_node('east');
my $COLUMNS = 'id int, run int, at timestamptz, note text';
my $AGE = q{time_column => 'at', expire_after => '30 days'};
my $OLD = q{timestamptz '2020-01-01'};

$east->start;
link_server($main, $east);
sql($east, qq{
	CREATE TABLE events ($COLUMNS) PARTITION BY RANGE (id);
	CREATE TABLE events_0 PARTITION OF events FOR VALUES FROM (MINVALUE) TO (101);
	CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (101) TO (MAXVALUE);
	CREATE TABLE attic ($COLUMNS)});
sql($main, qq{
	CREATE FOREIGN TABLE events ($COLUMNS) SERVER east;
	CREATE FOREIGN TABLE attic ($COLUMNS) SERVER east;
	CREATE FUNCTION is_odd(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN \$1 % 2 = 1; END'});
my $app = $east->background_psql('postgres');

# Ten old runs of ten rows in one remote leaf, and as many fresh ones, with their ctids, in the other.
sub start_over
{
	my ($options) = @_;

	sql($east, qq{
		TRUNCATE events;
		INSERT INTO events SELECT id, (id - 1) / 10,
			CASE WHEN id <= 100 THEN $OLD ELSE now() END + id * interval '1 s'
		FROM generate_series(1, 200) id});
	sql($main, qq{
		SET client_min_messages = warning;
		SELECT retention_remove_policy('events', if_exists => true);
		SELECT retention_add_policy('events', $options)});
	return;
}

sub last_pass
{
	return sql($main, q{
		SELECT status, row_count, skipped_count,
			(SELECT coalesce(sum(row_count), 0) FROM retention_audit a WHERE a.pass_id = p.pass_id)
		FROM retention_passes p ORDER BY pass_id DESC LIMIT 1});
}

# The status, rows, skipped rows and audited rows of a batched pass.
sub batched
{
	my ($policy) = @_;

	sql($main, "CALL retention_apply_batched('@{[ $policy // 'events' ]}')");
	return last_pass();
}

sub old_and_fresh
{
	return sql($east,
		'SELECT count(*) FILTER (WHERE id <= 100), count(*) FILTER (WHERE id > 100) FROM events');
}

# Runs a batched pass, and $meanwhile on the shard while the first DELETE waits for the application.
sub during_pass
{
	my ($meanwhile) = @_;

	$app->query_safe('BEGIN; SELECT FROM events WHERE id = 1 FOR UPDATE');
	local $ENV{PGOPTIONS} = '-c retention.lock_timeout=60s';
	my $finish = in_background($main, q{CALL retention_apply_batched('events')});
	wait_until($east, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
	$app->query_safe("$meanwhile; COMMIT");
	$finish->();
	return last_pass();
}

subtest 'a partitioned remote table loses no fresh row' => sub {
	start_over("$AGE, batch_rows => 25");
	is(batched(), 'done|100|0|100', 'the old rows go');
	is(old_and_fresh(), '0|100', 'and the fresh ones stay');
	is(sql($main, 'SELECT batch_count FROM retention_passes'), 4, 'in batches of batch_rows');

	start_over($AGE);
	my $hold = sql($main, q{SELECT retention_hold('events', 'case', 'is_odd(id)')});
	like(sql_error($main, q{SELECT retention_apply('events')}),
		qr/"is_odd\(id\)" of hold $hold cannot be sent/, 'a hold that cannot be sent fails the pass');
	is(old_and_fresh(), '100|100', 'which changes nothing');
	sql($main, "SELECT retention_release($hold); BEGIN; SELECT retention_apply('events'); ROLLBACK");
	is(old_and_fresh(), '100|100', 'ROLLBACK undoes an atomic pass');
	unlike(PostgreSQL::Test::Utils::slurp_file($east->logfile), qr/ctid/, 'no ctid was ever sent');
};

subtest 'what the application writes during a pass stays' => sub {
	start_over("$AGE, batch_rows => 25");
	is(during_pass('UPDATE events SET at = now() WHERE id IN (2, 90)'),
		'done|98|0|98', 'refreshed rows');
	is(old_and_fresh(), '2|100', 'are still there');

	start_over("$AGE, partition_by => 'run', keep_if => 'note IS NOT NULL', batch_rows => 10");
	is( during_pass(q{UPDATE events SET at = now() WHERE id = 2;
			UPDATE events SET note = 'keep' WHERE id = 55; INSERT INTO events VALUES (0, 8, now())}),
		'done|70|0|70', 'refreshed and kept partitions');
	is(sql($east, 'SELECT run, count(*) FROM events WHERE id <= 100 GROUP BY 1 ORDER BY 1'),
		"0|10\n5|10\n8|11", 'stay whole');

	start_over(q{partition_by => 'run', keep_last => 10, batch_rows => 10});
	is(during_pass('DELETE FROM events WHERE run = 19'), 'done|90|0|90',
		'one more partition stays once one that keep_last counted is gone');
	start_over(q{time_column => 'at', keep_last => 100, batch_rows => 10});
	is(during_pass('DELETE FROM events WHERE id = 200'), 'done|99|0|99', 'and so does one more row');
};

subtest 'remote locks are not waited out' => sub {
	start_over($AGE);
	$app->query_safe('BEGIN; SELECT FROM events WHERE id = 42 FOR UPDATE');
	is(batched(), 'more|99|1|99', 'a locked row is skipped');
	$app->query_safe('LOCK events');
	is(batched(), 'more|0|0|0', 'a locked table ends the pass');
	is(sql($main, q{SELECT status FROM retention_apply('events')}), 'more', 'also an atomic one');
	$app->query_safe('COMMIT');
	is(batched(), 'done|1|0|1', 'the next pass finishes');
};

subtest 'remote foreign keys keep their rows' => sub {
	start_over($AGE);
	sql($east, 'ALTER TABLE events ADD UNIQUE (id); CREATE TABLE refs AS SELECT 7 AS id;
		ALTER TABLE refs ADD FOREIGN KEY (id) REFERENCES events (id)');
	is(batched(), 'done|99|1|99', 'the referenced row is counted');
	sql($east, 'DROP TABLE refs');
};

subtest 'row_limit never parts rows of one time' => sub {
	start_over($AGE);
	sql($east, qq{UPDATE events SET at = $OLD + run * interval '1 day' WHERE id <= 100});
	for my $dry (qw(true false))
	{
		is(sql($main, "SELECT status, row_count FROM retention_apply('events', $dry, row_limit => 25)"),
			'more|20', "dry_run => $dry");
	}
};

subtest 'an ordinary owner, and runs' => sub {
	sql($east, 'CREATE ROLE app LOGIN; CREATE TABLE imports (run int, id int); GRANT ALL ON imports TO app');
	sql($main, q{
		CREATE ROLE app;
		CREATE USER MAPPING FOR app SERVER east OPTIONS (user 'app', password_required 'false');
		CREATE FOREIGN TABLE imports (run int, id int) SERVER east OPTIONS (use_remote_estimate 'on');
		ALTER TABLE imports OWNER TO app;
		SET ROLE app;
		SELECT retention_add_policy('imports', partition_by => 'run', by_arrival => true,
			expire_after => '0 seconds');
		SELECT retention_ingest('imports', 'SELECT generate_series(1, 5) AS id');
		SELECT retention_ingest('imports', 'SELECT generate_series(1, 3) AS id', 'replace')});
	is(sql($east, 'SELECT run, count(*) FROM imports GROUP BY 1'), '2|3', 'an ingest replaces a run');
	$app->query_safe('BEGIN; LOCK imports');
	is(batched('imports'), 'more|0|0|0', 'a remote estimate does not wait out a lock');
	$app->query_safe('COMMIT; REVOKE DELETE ON imports FROM app');
	like(sql_error($main, q{SELECT retention_apply('imports')}), qr/permission denied for table imports/,
		"a superuser's pass uses the owner's mapping");
	sql($east, 'GRANT DELETE ON imports TO app');
	is(batched('imports'), 'done|3|0|3', 'a run expires by its arrival');
	is(sql($main, 'SELECT count(*) FROM retention_runs'), 0, 'and is forgotten');
};

subtest 'a foreign table as the target of a move' => sub {
	sql($main, qq{
		CREATE TABLE inbox AS SELECT id, 0 AS run, $OLD AS at, 'x' AS note FROM generate_series(1, 30) id;
		SELECT retention_add_policy('inbox', $AGE, move_to => 'attic', batch_rows => 10)});
	$app->query_safe('BEGIN; LOCK attic');
	is(batched('inbox'), 'more|0|0|0', 'a locked target ends the pass');
	$app->query_safe('COMMIT; BEGIN; LOCK attic IN SHARE MODE');
	like(batched('inbox'), qr/^more\|0\|\d+\|0$/, 'as does one that can only be read');
	$app->query_safe('COMMIT');
	is(batched('inbox'), 'done|30|0|30', 'the rows move');
	is(sql($east, 'SELECT count(DISTINCT id), count(*) FROM attic'), '30|30', 'once each');
};
$app->quit;

subtest 'leaves, here and on a shard' => sub {
	start_over($AGE);
	sql($main, qq{
		CREATE TABLE log ($COLUMNS) PARTITION BY RANGE (at);
		CREATE TABLE log_2018 PARTITION OF log FOR VALUES FROM ('2018-01-01') TO ('2019-01-01');
		CREATE FOREIGN TABLE log_2020 PARTITION OF log FOR VALUES FROM ('2020-01-01') TO ('2021-01-01')
			SERVER east OPTIONS (table_name 'events_0');
		CREATE TABLE log_now PARTITION OF log FOR VALUES FROM ('2021-01-01') TO (MAXVALUE);
		INSERT INTO log (at) VALUES ('2018-06-01'), (now());
		SELECT retention_add_policy('log', expire_after => '30 days')});

	$east->stop;
	like(sql_error($main, "$_('log')"), qr/could not connect to server "east"/, "$_ fails")
	  for 'SELECT retention_apply', 'CALL retention_apply_batched';
	is(sql($main, 'SELECT count(*) FROM log_2018'), 1, 'before any delete, while a shard is down');
	$east->start;

	my $hold = sql($main, q{SELECT retention_hold('log_2020', 'case')});
	is(batched('log'), 'done|1|100|1', 'a hold on a foreign leaf keeps its rows');
	sql($main, qq{SELECT retention_release($hold), retention_hold('log_2020', 'case', 'id <= 5')});
	is(batched('log'), 'done|95|5|95', 'or those that its condition names');
	is(sql($main, q{SELECT to_regclass('log_2018'), to_regclass('log_2020')}),
		'|log_2020', 'a local leaf is dropped, a foreign one only emptied');
};

sql($main, qq{
	CREATE EXTENSION file_fdw;
	CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	CREATE FOREIGN TABLE file ($COLUMNS) SERVER files OPTIONS (filename 'events.csv');
	CREATE FOREIGN TABLE watched ($COLUMNS) SERVER east OPTIONS (table_name 'events');
	CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
	CREATE TRIGGER watch BEFORE DELETE ON watched FOR EACH ROW EXECUTE FUNCTION watch()});
for my $refusal (
	[ "'events', $AGE, keep_if => 'is_odd(id)'", qr/keep_if "is_odd\(id\)" cannot be sent/ ],
	[ "'log', $AGE, only_where => 'id IN (SELECT id FROM inbox)'", qr/only_where .* of public.log_2020/ ],
	[ "'events', $AGE, archive_set => 'note = is_odd(id)'", qr/archive_set .* cannot be sent/ ],
	[ q{'events', time_column => 'coalesce(at, now())', keep_last => 1}, qr/time_column .* cannot be sent/ ],
	[ "'events', $AGE, keep_if => 'ctid IS NULL'", qr/system column/ ],
	[ "'log', $AGE, archive_set => 'at = NULL'", qr/by which public.log is partitioned/ ],
	[ "'events', $AGE, move_to => 'inbox'", qr/move_to cannot be used on public.events/ ],
	[ "'events', $AGE, mask_first => true", qr/mask_first cannot be used/ ],
	[ "'events', keep_last => 1", qr/needs a time/ ],
	[ "'watched', $AGE", qr/public.watched has a row trigger/ ],
	[ "'file', $AGE", qr/public.file does not use postgres_fdw/ ],
	[ "'inbox', $AGE, move_to => 'file'", qr/public.file does not use postgres_fdw/ ])
{
	like(sql_error($main, "SELECT retention_add_policy($refusal->[0], name => 'refused')"),
		$refusal->[1], "refused: $refusal->[0]");
}
like(sql_error($main, q{SELECT retention_add_related('events', 'inbox', 'id')}),
	qr/cannot have the related table public.inbox/, 'refused: a related table');

done_testing();
