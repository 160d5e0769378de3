# What a pass keeps across commits: long values, and files in temp_tablespaces.

use strict;
use warnings;

use IPC::Run ();
use PostgreSQL::Test::Utils ();
use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main', conf => "autovacuum = off\nlog_temp_files = 0\nretention.lock_timeout = '3min'");

subtest 'an option that is TOASTed' => sub {
	my $long = q{format('id::text IN (%s)', (SELECT string_agg(quote_literal(gen_random_uuid()), ',')
		FROM generate_series(1, 200)))};

	configure($node, 'retention.enabled' => 'off');
	wait_until($node, q{SELECT current_setting('retention.enabled') = 'off'});
	add_events($node, 'first', 5, q{run_every => '100 ms'});
	add_events($node, 'second', 5, "run_every => '100 ms', keep_if => $long");
	run_sql($node, 'CALL retention_apply_batched()');
	is(run_sql($node, 'SELECT count(*) FROM second'), 10, 'is read after another policy has committed');

	run_sql($node, q{INSERT INTO second (at) VALUES ('2020-01-01')});
	configure($node, 'retention.enabled' => undef);
	wait_for_purge($node, 'second');
	is(health($node, 'second', 'consecutive_failures'), 0, 'and by the worker');
	run_sql($node, 'DROP TABLE first, second');
};

# Each dataset's key is TOASTed.  The plan takes it from one of its rows, which an early batch deletes.
subtest 'a key that is TOASTed' => sub {
	run_sql($node, q{
		CREATE TABLE results (job text, run int);
		ALTER TABLE results ALTER job SET STORAGE external;
		INSERT INTO results SELECT repeat(j, 3000), r FROM unnest('{a,b}'::text[]) j, generate_series(1, 9) r,
			generate_series(1, 2);
		CREATE TABLE writes (id int);
		SELECT retention_add_policy('results', dataset_by => 'job', partition_by => 'run', keep_last => 1,
			batch_rows => 1, rows_per_second => 16, manual => true)});
	my $pass = IPC::Run::start(
		[ 'psql', '-X', '-d', $node->connstr('postgres'), '-c', q{CALL retention_apply_batched('results')} ],
		'>', \my $out, '2>', \my $errors);
	my $ENDED = q{SELECT count(*) FROM retention_passes WHERE policy = 'results' AND status <> 'running'};
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	run_sql($node, 'INSERT INTO writes VALUES (1); VACUUM results')
	  while !run_sql($node, $ENDED) && time < $deadline;
	$pass->finish;
	unlike($errors, qr/chunk|ERROR/, 'outlives a VACUUM between batches');
	is(run_sql($node, 'SELECT count(*), min(run) FROM results'), '4|9', 'and the pass does its work');
};

subtest 'temp_tablespaces' => sub {
	my $place = $node->basedir . '/spill';

	mkdir $place or die "cannot make $place: $!\n";
	run_sql($node, qq{
		CREATE TABLESPACE spill LOCATION '$place';
		CREATE TABLE loads AS SELECT generate_series(1, 4000) AS run;
		SELECT retention_add_policy('loads', partition_by => 'run', by_arrival => true, keep_last => 3000, manual => true)});
	my $from = length server_log($node);
	my $SPILL = q{SET work_mem = '64kB'; SET temp_tablespaces = spill;};

	run_sql($node, "$SPILL CALL retention_apply_batched('loads')");
	my $log = substr server_log($node), $from;

	like($log, qr/temporary file: path "pg_tblspc/, 'a pass spills there');
	unlike($log, qr/temporary file: path "base/, 'and nowhere else');
	is(run_sql($node, 'SELECT count(*) FROM loads'), 3000, 'and does its work');

	my (undef, $after, $error) = $node->psql(
		'postgres', qq{$SPILL SET temp_file_limit = 0; SELECT count(*) FROM retention_preview('loads');
		SET temp_file_limit = -1; CREATE TABLE later AS SELECT 1; SELECT pg_relation_filepath('later')},
		on_error_stop => 0);
	like($error, qr/temp_file_limit/, 'a write may fail');
	like($after, qr{^base/}m, 'which leaves the session its own tablespace');
};

done_testing();
