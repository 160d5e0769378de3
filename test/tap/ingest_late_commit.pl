# An incremental ingest takes a row that is committed after one with a greater value.

use strict;
use warnings;

use IPC::Run;
use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_node('main', conf => "max_prepared_transactions = 1");
my $INGEST = q{SELECT retention_ingest('loads', 'SELECT * FROM through()', 'incremental', 'id')};
my $WAITS = q{SELECT count(*) > 0 FROM pg_locks WHERE locktype IN ('virtualxid', 'transactionid') AND NOT granted};

sub start
{
	my ($sql) = @_;

	return IPC::Run::start([ 'psql', '-Xq', '-o', '/dev/null', '-d', $node->connstr('postgres'), '-c', $sql ]);
}

sub is_complete
{
	my ($name) = @_;

	run_sql($node, $INGEST);
	return is(run_sql($node, 'SELECT id FROM loads ORDER BY 1'), run_sql($node, 'SELECT id FROM feed ORDER BY 1'), $name);
}

run_sql($node, q{
	CREATE TABLE feed (id serial);
	CREATE FUNCTION through() RETURNS SETOF feed LANGUAGE plpgsql STABLE AS 'BEGIN RETURN QUERY TABLE feed; END';
	CREATE TABLE loads (run int, id int);
	SELECT retention_add_policy('loads', partition_by => 'run')});
my $writer = $node->background_psql('postgres');
my $WRITE = 'INSERT INTO feed DEFAULT VALUES';

for my $case (
	[ 'a late commit is taken once', $INGEST ],
	[ 'also under REPEATABLE READ', "BEGIN ISOLATION LEVEL REPEATABLE READ; $INGEST; COMMIT" ],
	[ 'by an append that raises the mark', q{SELECT retention_ingest('loads', 'TABLE feed EXCEPT SELECT id FROM loads')} ],
	[ 'and from a prepared transaction', $INGEST, 'prepared' ])
{
	my ($name, $sql, $prepared) = @{$case};

	$writer->query_safe("BEGIN; $WRITE" . ($prepared ? q{; PREPARE TRANSACTION 'late'} : q{}));
	run_sql($node, $WRITE);
	my $ingest = start($sql);

	wait_until($node, $WAITS);
	run_sql($node, $WRITE);
	$writer->query_safe($prepared ? q{COMMIT PREPARED 'late'} : 'COMMIT');
	$ingest->finish;
	is_complete($name);
}

run_sql($node, $WRITE);
$writer->query_safe("BEGIN; $WRITE");
my $rival = start($INGEST);

wait_until($node, $WAITS);
$writer->query_safe('ROLLBACK');
ok($rival->finish, 'a writer that rolls back ends the wait');
is_complete('and loses nothing');

run_sql($node, q{
	CREATE TABLE log (id int, at timestamptz DEFAULT now(), local timestamp DEFAULT now());
	CREATE TABLE copy (run int, LIKE log);
	SELECT retention_add_policy('copy', partition_by => 'run');
	ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'});
$writer->query_safe(q{SET timezone = 'Asia/Tokyo'});
for my $column (qw(at local))
{
	my $ingest = "SELECT retention_ingest('copy', 'TABLE log', 'incremental', '$column')";
	my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM copy};

	run_sql($node, 'TRUNCATE log, copy; INSERT INTO log VALUES (1)');
	$writer->query_safe('BEGIN');
	run_sql($node, 'INSERT INTO log VALUES (3)');
	like(($node->psql('postgres', $ingest))[2], qr/left to a later ingest/, "$column: an open transaction is named");
	is(run_sql($node, $ids), '1', 'only rows from before its start are taken');
	$writer->query_safe('INSERT INTO log VALUES (2); COMMIT');
	run_sql($node, $ingest);
	is(run_sql($node, $ids), '1 2 3', 'so the row that it then writes is not lost');
}

$writer->quit;
done_testing();
