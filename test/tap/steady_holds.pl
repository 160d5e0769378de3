# A long pass finishes while holds and overrides keep arriving, and each binds it from its commit on.

use strict;
use warnings;

use RaceTest;
use Test::More;
use Time::HiRes qw(usleep);

my $DATASETS = 1000;

start_races();
empty_shape('steady');
sql(qq{CREATE UNLOGGED TABLE events AS
	   SELECT n % $DATASETS AS dataset, timestamptz '2020-01-01Z' + n * interval '1 second' AS at FROM generate_series(1, 1000000) n;
	   CREATE INDEX ON events (dataset);
	   ANALYZE events;
	   CREATE TABLE protected (dataset integer, kind text, row_count bigint, mid_pass boolean);
	   SELECT retention_add_policy('events', name => 'steady', dataset_by => 'dataset', time_column => 'at', keep_last => 10)});

my $arrivals = 0;

# Protects one more dataset, and then notes how many rows it has.
sub protect
{
	my ($kind) = @_;
	my $dataset = ++$arrivals * 379 % $DATASETS;

	return (
		$kind eq 'hold'
		? "SELECT retention_hold('events', 'case $dataset', 'dataset = $dataset')"
		: qq{SELECT retention_set_override('steady', '{"dataset": $dataset}', forever => true)},
		"INSERT INTO protected SELECT $dataset, '$kind', count(*), audited('events') > 0 FROM events WHERE dataset = $dataset");
}

sub is_running
{
	my ($job) = @_;

	$job->{run}->pump_nb if $job->{run}->pumpable;
	return $job->{run}->pumpable;
}

# The pause sets the rate.  The pass must end long before the datasets run out.
my $pass = launch_pass();
while (is_running($pass) && $arrivals < $DATASETS / 2)
{
	sql($_) for protect('hold'), protect('override');
	usleep(200_000);
}
cmp_ok($arrivals, '<', $DATASETS / 2, 'the pass ends while holds and overrides still arrive');
is(finish($pass), '', 'without an error');
is(sql(q{SELECT string_agg(status, ' ') FROM retention_passes}), 'done', 'as one pass that is done');
like(last_pass('method'), qr/\bbatch\b/, 'in planned batches');
is(sql(q{SELECT string_agg(DISTINCT kind, ' ' ORDER BY kind) FROM protected WHERE mid_pass AND row_count > 10}),
	'hold override', 'both kinds arrived in mid-pass, for rows that were due');

sql('CREATE TABLE remaining AS SELECT dataset, count(*) AS row_count FROM events GROUP BY dataset');
is( sql(q{SELECT dataset, kind, p.row_count, r.row_count FROM protected p LEFT JOIN remaining r USING (dataset)
		  WHERE r.row_count IS DISTINCT FROM p.row_count}),
	'',
	'no row went after its hold or override had committed');
is(sql('SELECT count(*) FROM remaining WHERE row_count = 10 AND dataset NOT IN (SELECT dataset FROM protected)'),
	$DATASETS - $arrivals, 'every other dataset has its last 10 rows');
is(sql(q{SELECT sum(row_count) + audited('events') FROM remaining}), 1_000_000, 'the audit is exact');

# The stream above meets an open batch of the same dataset only by chance.
for my $statement (q{retention_hold('events', 'lawsuit', 'run = 3')}, q{retention_set_override('blocks', '{"run": 3}', forever => true)})
{
	load('blocks', q{dataset_by => 'run'});
	mid_pass("SELECT $statement", 'CREATE TABLE seen AS SELECT id FROM events WHERE run = 3');
	is(sql('SELECT count(*) FROM seen WHERE id NOT IN (SELECT id FROM events)'),
		0, ($statement =~ s/\(.*//r) . ' does not commit while a batch is taking its rows');
}

# The pass binds its rule, finds no override, and then waits to read the list of related tables.  So
# its plan is made after the commit, by a rule that does not look for overrides.
empty_shape('first');
sql(q{CREATE TABLE events AS SELECT n % 2 AS dataset, date '2020-01-01' + n AS at FROM generate_series(1, 8) n;
	  SELECT retention_add_policy('events', name => 'first', dataset_by => 'dataset', time_column => 'at', keep_last => 1,
								  partition_by => 'at')});
my $owner = open_session('owner');
sql(q{BEGIN; SELECT retention_set_override('first', '{"dataset": 1}', forever => true); LOCK _retention.related}, $owner);
$pass = launch_pass();
ok(await_blocked($pass, 'relation'), 'a pass waits between binding its rule and planning');
sql('COMMIT', $owner);
finish($pass);
is(sql('SELECT dataset, count(*) FROM events GROUP BY 1 ORDER BY 1'), "0|1\n1|4", 'a first override that commits then is heeded');
close_session($owner);

done_testing();
