# Policies over shards on real servers give what the same policies give on a local copy.

use strict;
use warnings;

use OverlapTest qw(sql sql_error link_server);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
sql($main, 'CREATE EXTENSION postgres_fdw');
my @shards = map { new_node($_) } qw(east west);
my $COLUMNS = 'id int, shard int, tenant varchar(9), run int, at timestamptz, day date, '
  . 'dt text, ms bigint, pinned boolean, note text';
my $AS_OF = q{'2020-03-01'};

for my $shard (@shards)
{
	$shard->start;
	link_server($main, $shard);

	# Rows in different leaves have the same ctid.
	sql($shard, qq{
		CREATE TABLE events ($COLUMNS) PARTITION BY HASH (id);
		CREATE TABLE events_0 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1)});
}
sql($shards[0], q{
	CREATE TABLE plans (tenant varchar(9), period text);
	INSERT INTO plans VALUES ('a', '10 days'), ('B', 'P45D'), ('o''c', 'soon')});
sql($main, qq{
	CREATE FOREIGN TABLE plans (tenant varchar(9), period text) SERVER east;
	CREATE TABLE events ($COLUMNS) PARTITION BY LIST (shard);
	CREATE TABLE events_here PARTITION OF events FOR VALUES IN (0);
	CREATE FOREIGN TABLE events_east PARTITION OF events FOR VALUES IN (1)
		SERVER east OPTIONS (table_name 'events');
	CREATE FOREIGN TABLE events_west PARTITION OF events FOR VALUES IN (2)
		SERVER west OPTIONS (table_name 'events');
	ALTER SERVER east OPTIONS (batch_size '100');
	ALTER SERVER west OPTIONS (batch_size '100');
	CREATE TABLE twin ($COLUMNS);
	SELECT setseed(0.25);
	CREATE TABLE sample AS
	SELECT id, (random() * 2)::int AS shard, (ARRAY['a', 'B', 'o''c', NULL])[id % 4 + 1] AS tenant,
		run, at, at::date AS day, coalesce(to_char(at, 'DD.MM.YYYY'), 'n/a') AS dt,
		(extract(epoch FROM at) * 1000)::bigint AS ms,
		CASE WHEN random() < 0.02 THEN true WHEN random() > 0.01 THEN false END AS pinned, 'x' AS note
	FROM (SELECT id, id / 40 AS run, CASE WHEN id % 197 <> 0 THEN timestamptz '2020-01-01' +
			(id / 40 * 4 + (random() * 6)::int * 0.5) * interval '1 day' END AS at
		FROM generate_series(1, 600) id) s});

# Each case: options, then any further set-up, in which @ is the table and its policy.
my $AGE = q{time_column => 'at', expire_after => '30 days'};
my $RUNS = q{partition_by => 'run', dataset_by => 'tenant'};
my $OVERRIDES = q{SELECT retention_set_override('@', '{"tenant": "a"}', forever => true),
	retention_set_override('@', '{"tenant": "B"}', keep_last => 2, expire_after => '50 days')};
my $HOLD = q{SELECT retention_hold('@', 'case', 'id % 50 = 0')};
my $PLANS = q{overrides_from => 'SELECT tenant, period AS expire_after FROM plans'};
my $EXPORTS = q{SELECT retention_mark_exported('@', '{"tenant": "a", "run": 2}'),
	retention_mark_exported('@', '{"tenant": null, "run": 14}')};
my @cases = (
	[$AGE],
	[q{time_column => 'day', expire_after => '30 days', time_zone => 'Asia/Tokyo'}],
	[q{time_column => 'dt', time_format => 'DD.MM.YYYY', expire_after => '30 days', keep_last => 400}],
	[q{time_column => 'ms', time_format => 'epoch_ms', expire_after => '30 days', dataset_by => 'tenant'}],
	[qq{$AGE, keep_if => 'pinned', only_where => 'tenant <> ''a'''}],
	[qq{$AGE, keep_if => 'pinned IS TRUE OR at > retention_as_of() - interval ''40 days'''}],
	[q{time_column => 'at', keep_last => 25, dataset_by => 'tenant'}],
	[q{time_column => 'at', max_total_rows => 300, dataset_by => 'tenant', keep_if => 'pinned'}],
	[ qq{$AGE, dataset_by => 'tenant'}, $OVERRIDES ],
	[qq{time_column => 'at', dataset_by => 'tenant', $PLANS}],
	[ $AGE, $HOLD ],
	[qq{$AGE, stop_above_percent => 10}],
	[qq{$AGE, archive_set => 'note = NULL, ms = 0'}],
	[qq{$AGE, archive_set => 'note = note || ''!''', only_where => 'note = ''x'''}],
	[qq{$RUNS, keep_last => 3}],
	[qq{$RUNS, $AGE, keep_if => 'pinned'}],
	[qq{$RUNS, time_column => 'dt', time_format => 'DD.MM.YYYY', expire_after => '30 days'}],
	[q{partition_by => 'day', expire_after => '30 days'}],
	[qq{$RUNS, max_total_rows => 300, shrink_to => 200}],
	[ qq{$RUNS, $AGE}, "$OVERRIDES; $HOLD" ],
	[qq{$RUNS, $AGE, $PLANS}],
	[ qq{$RUNS, export_only => true}, $EXPORTS ],
	[ qq{$RUNS, keep_last => 2}, q{SELECT retention_record_run('@', '{"tenant": "a", "run": -1}')} ],
	[qq{$RUNS, keep_last => 3, archive_set => 'run = run / 5 * 5'}],
	[ qq{$RUNS, keep_last => 3}, undef, 95 ],);

# All that a user sees of a pass over this table.
sub outcome
{
	my ($table, $batched, $options, $setup, $limit) = @_;
	my $arguments = "'$table', as_of => $AS_OF, row_limit => " . ($limit // 'NULL');
	my $counts = 'status, partition_count, row_count, skipped_count';
	my $apply = $batched ? 'CALL retention_apply_batched' : 'SELECT FROM retention_apply';
	my $pass = "(SELECT max(pass_id) FROM retention_passes WHERE policy = '$table')";

	return sql($main, qq{
		SET client_min_messages = error;
		TRUNCATE $table; INSERT INTO $table SELECT * FROM sample;
		SELECT FROM retention_add_policy('$table', batch_rows => 50, $options);
		@{[ ($setup // q{}) =~ s/\@/$table/gr =~ s/SELECT (retention_hold)/SELECT FROM $1/r ]};
		SELECT * FROM retention_preview('$table', $AS_OF) ORDER BY 1, 2, 5, 6;
		SELECT $counts FROM retention_apply($arguments, dry_run => true);
		$apply($arguments);
		SELECT $counts FROM retention_passes WHERE pass_id = $pass;
		SELECT action, dataset_key, partition_key, target, row_count FROM retention_audit
			WHERE pass_id = $pass ORDER BY 2, 3;
		SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM $table t;
		SELECT FROM retention_holds, retention_release(hold_id) WHERE relation = '$table'::regclass;
		SELECT FROM retention_remove_policy('$table')});
}

my $untouched = sql($main, q{SELECT md5(string_agg(t::text, ',' ORDER BY id)) FROM sample t});
for my $case (@cases)
{
	my $expected = outcome('twin', 0, @$case);

	is($expected =~ /$untouched/ ? 'stays' : 'changes', $case->[0] =~ /stop_above/ ? 'stays' : 'changes',
		"the case tests something: $case->[0]");
	is(outcome('events', $_, @$case), $expected, $_ ? 'batched' : 'atomic') for 0, 1;
}

subtest 'a partition that lies on one shard awaits its export' => sub {
	my $RUNS_LEFT = 'SELECT run FROM events ORDER BY run';

	sql($main, q{
		SET client_min_messages = warning;
		TRUNCATE events; INSERT INTO events (id, shard, run) VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3);
		SELECT retention_add_policy('events', partition_by => 'run', export_only => true);
		SELECT retention_mark_exported('events', '{"run": 2}')});
	is(sql($main, q{SELECT partition_key->>'run', state FROM retention_runs ORDER BY 1}),
		"1|marked for deletion\n2|exported\n3|marked for deletion", 'retention_runs reads the shards');
	sql($main, q{CALL retention_apply_batched('events')});
	is(join(' ', map { sql($_, $RUNS_LEFT) } @shards), '1 3', 'only the exported one goes');
	sql($main, q{INSERT INTO events (id, shard, run) VALUES (4, 1, 4), (5, 2, 4);
		SELECT retention_mark_exported('events', jsonb_build_object('run', run)) FROM generate_series(3, 4) run});
	sql($shards[1], 'UPDATE events SET id = 6 WHERE run = 3');
	sql($main, q{CALL retention_apply_batched('events')});
	is(join(' ', map { sql($_, $RUNS_LEFT) } @shards), '1 3', 'a write on a shard voids a mark; one over both shards stands');
};

done_testing();
