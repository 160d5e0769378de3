# A pass that runs out of temporary space plans less, one that runs out of time fails cleanly, and no
# batch reads again what an earlier one passed.

use strict;
use warnings;

use RaceTest;
use Test::More;

my $node = start_races();

sql(q{CREATE TABLE runs AS SELECT n AS run FROM generate_series(1, 20000) n;
	  SELECT FROM retention_add_policy('runs', partition_by => 'run', keep_last => 1)});

my $EXACT = q{SELECT (SELECT count(*) FROM runs) + coalesce(sum(row_count), 0),
	(SELECT count(*) FROM pg_ls_tmpdir()) FROM retention_audit};

my $LAST_PASS = 'SELECT row_count, status, method FROM retention_passes ORDER BY pass_id DESC LIMIT 1';

for my $limit (qw(0 100kB 600kB))
{
	for my $case (
		[ q{CALL retention_apply_batched('runs', row_limit => 10)}, qr/\|more\|/ ],
		[ q{SELECT status FROM retention_apply('runs', row_limit => 10)}, qr/^more$/m ],
		[ q{SELECT status FROM retention_apply(row_limit => 10)}, qr/^more$/m ],
		[ q{SELECT count(*) FROM retention_preview('runs')}, qr/temp_file_limit/ ])
	{
		my ($statement, $outcome) = @$case;
		my (undef, $output, $error) = $node->psql(
			'postgres',
			"SET work_mem = '64kB'; SET temp_file_limit = '$limit'; $statement; $EXACT",
			on_error_stop => 0);

		like($output, qr/^20000\|0\z/m, "$statement at $limit leaves the audit exact and no file");
		like($statement =~ /^CALL/ ? sql($LAST_PASS) : "$error\n$output", $outcome, 'and ends as it should');
		unlike($error, qr/leak|not closed|AbortTransaction|FATAL/, 'and cleanly');
	}
}
like(sql($LAST_PASS), qr/^10\|more\|.*temporary space/, 'the pass got somewhere, and says how');
is(sql(qq{SET work_mem = '64kB'; CALL retention_apply_batched('runs'); $EXACT; TABLE runs; RESET work_mem}),
	"20000|0\n20000", 'with room, the same plan goes through files and commits');

my $CALL = q{CALL retention_apply_batched('blocks')};

for my $statement ($CALL, "DO \$\$BEGIN $CALL; END\$\$")
{
	load('blocks', 'rows_per_second => 1');
	like(finish(launch('pass', q{SET statement_timeout = '500ms'}, $statement)),
		qr/\AERROR: .*statement timeout/, "a statement timeout ends $statement in its sleep");
	is(sql('SELECT soundness()'), 'sound', 'and the audit is exact');
}

# Under an old snapshot nothing is pruned, so a batch that started from the top would visit the dead
# rows again.  Those visits count as fetches of blocks; visits of the rows that stay, as tuples read.
my $reader = open_session('reader');
my $COUNTERS = q{SELECT seq_tup_read + coalesce(idx_tup_fetch, 0), heap_blks_read + heap_blks_hit
	FROM pg_stat_user_tables JOIN pg_statio_user_tables USING (relid) WHERE relid = 'big'::regclass};

sub cost_of_pass
{
	my ($setup, $options, $batch_rows) = @_;

	sql(qq{DROP TABLE IF EXISTS big_notes, big;
		CREATE TABLE big (id integer, run integer, at timestamptz, note text DEFAULT repeat('x', 100));
		INSERT INTO big SELECT n, n / 10, now() - n / 10 % 2 * interval '1 year' FROM generate_series(0, 9999) n;
		$setup; ANALYZE big;
		SELECT FROM retention_add_policy('big', name => 'big', time_column => 'at', expire_after => '30 days',
			batch_rows => $batch_rows $options)});
	sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT', $reader);
	$node->safe_psql('postgres', q{SET search_path = blocks, public; CALL retention_apply_batched('big')});
	sql('COMMIT', $reader);
	$node->poll_query_until('postgres',
		q{SELECT n_tup_del + n_tup_upd = 5000 FROM pg_stat_user_tables WHERE relname = 'big'})
	  or die "the pass did not take its rows\n";
	return split /\|/, sql($COUNTERS);
}

my $TRIGGER = 'CREATE TRIGGER watch BEFORE DELETE ON big FOR EACH ROW EXECUTE FUNCTION let_through()';

for my $case (
	[ 'rows', '', '' ],
	[ 'rows with an index', 'CREATE INDEX ON big (at)', '' ],
	[ 'rows with a trigger', $TRIGGER, '' ],
	[ 'rows with keep_last', 'ALTER TABLE big ADD PRIMARY KEY (id)', ', keep_last => 100' ],
	[ 'rows with keep_last and no index', '', ', keep_last => 100' ],
	[ 'an archive', '', q{, archive_set => 'note = NULL'} ],
	[ 'partitions with an index', 'CREATE INDEX ON big (run)', q{, partition_by => 'run'} ],
	[ 'partitions', '', q{, partition_by => 'run'} ])
{
	my ($name, @case) = @$case;
	my ($tuples, $blocks) = cost_of_pass(@case, 50);

	# A row with a trigger is fetched eight times.  A scan in each batch would add 20,000 blocks.
	ok($tuples < 80000 && $blocks < 45000, "$name: 100 batches read the table only a few times")
	  or diag "$tuples tuples, $blocks blocks";
}

done_testing();
