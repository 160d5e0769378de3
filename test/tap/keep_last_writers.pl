# keep_last's newest rows are counted again only when the WAL shows that someone has removed rows.

use strict;
use warnings;

use PostgreSQL::Test::Utils ();
use RetentionTest;
use Test::More;

my $node = start_node('main');

# Each batch commits a write elsewhere, and has the other session run the command for that batch, if any.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION dblink;
	CREATE TABLE elsewhere (n int);
	CREATE TABLE commands (batch int, command text);
	CREATE TABLE own_wal (bytes int);
	CREATE SEQUENCE batch;
	CREATE FUNCTION meanwhile() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
	BEGIN
		PERFORM dblink_exec('busy', 'INSERT INTO elsewhere VALUES (1)');
		PERFORM pg_logical_emit_message(false, 'own', repeat('x', bytes)) FROM own_wal;
		PERFORM dblink_exec('other', command) FROM nextval('batch') n JOIN commands ON batch = n;
		RETURN NULL;
	END $$;
	CREATE TRIGGER meanwhile AFTER INSERT OR UPDATE ON _retention.audit FOR EACH ROW
		WHEN (NEW.row_count > 0) EXECUTE FUNCTION meanwhile()});

# 150,000 rows stay, and 30,000 are due.  Gives the rows that are left.  The command of batch 0 runs before the pass.
sub outcome
{
	my ($type, %commands) = @_;
	my $before = $commands{0} // 'RESET ALL';
	my $values = join ', ', '(NULL, NULL)', map { "($_, \$\$$commands{$_}\$\$)" } keys %commands;
	my $connection = $node->connstr('postgres') =~ s/'/''/gr;

	$node->safe_psql(
		'postgres', qq{
		DROP TABLE IF EXISTS log;
		ALTER SEQUENCE batch RESTART;
		TRUNCATE commands;
		INSERT INTO commands VALUES $values;
		CREATE TABLE log AS SELECT n, (timestamp '2020-01-01' + n * interval '1 s')::$type AS at FROM generate_series(1, 180000) n;
		CREATE INDEX ON log (at);
		VACUUM ANALYZE log;
		SELECT retention_add_policy('log', time_column => 'at', keep_last => 150000, batch_rows => 1000)});
	my $output = $node->safe_psql(
		'postgres', qq{
		SELECT FROM dblink_connect('busy', '$connection') a, dblink_connect('other', '$connection') b, dblink_exec('other', '$before');
		CALL retention_apply_batched('log');
		SELECT count(*) FROM log});
	return $output =~ s/\s//gr;
}

sub looks
{
	my ($since) = @_;
	my $log = PostgreSQL::Test::Utils::slurp_file($node->logfile, $since);

	return scalar(() = $log =~ /retention: .*(?:DESC OFFSET 149999|HAVING count\(\*\) >= u\.rows)/g);
}

$node->append_conf('postgresql.conf', 'log_min_messages = debug2');
$node->reload;

my $DELETE = 'DELETE FROM log WHERE n > 165000';
for my $case ([ 'timestamptz', 'a sweep', 1 ], [ 'timestamp', 'a plan', 5 ])
{
	my ($type, $path, $most_looks) = @$case;
	my $since = -s $node->logfile;

	is(outcome($type), 150000, "$path keeps the newest rows");
	cmp_ok(looks($since), '<=', $most_looks, 'and counts them in few of its 30 batches');
	is(outcome($type, 12 => $DELETE), 150000, "$path notices that they are deleted, and takes the rest");
	is(outcome($type, 0 => "BEGIN; $DELETE", 12 => 'COMMIT'), 150000, 'also by a transaction that wrote before the pass');
	is(outcome($type, 4 => "BEGIN; $DELETE", 12 => 'COMMIT'), 150000, 'or many batches before it commits');
}

# A sweep's margin has 9,375 rows and a batch.
my $since = -s $node->logfile;
is(outcome('timestamptz', map { $_ => "DELETE FROM log WHERE n / 500 = 100 + $_" } 3 .. 6),
	150000, 'a sweep allows for deletes that its margin covers');
is(looks($since), 2, 'and counts again only once, when it comes to the margin');
is(outcome('timestamptz', map { $_ => "DELETE FROM log WHERE n / 1500 = 100 + $_" } 3 .. 12),
	150000, 'small deletes add up to more than the margin');

$node->safe_psql('postgres', 'INSERT INTO own_wal VALUES (3000000)');
$since = -s $node->logfile;
is(outcome('timestamptz', 2 => 'DELETE FROM log WHERE n / 500 = 100'),
	150000, 'a delete is not forgotten when the pass has written too much WAL to read');
is(looks($since), 2, 'which costs one more count');

done_testing();
