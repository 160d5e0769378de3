# A roll-up counts each removed row exactly once, whatever ends its pass; and the manual's recipes
# do what it says.
#
# The statement ends with a gate, at which a batch waits once it has rolled up a row beyond the mark.

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_file);
use RetentionTest;
use Test::More;

my $node = start_node('main', conf => "wal_level = logical\nlog_statement = none\nautovacuum = off");
my $EXPIRED = 3000;
my $HELPERS = q{FROM pg_stat_activity WHERE backend_type = 'retention helper'};
my $LEADER = q{FROM pg_stat_activity WHERE application_name = 'leader'};

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sql(q{
	CREATE SEQUENCE mark;
	CREATE TABLE totals (bucket integer PRIMARY KEY, n bigint, total bigint);
	CREATE FUNCTION gate(id integer) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
	BEGIN
		WHILE id > pg_sequence_last_value('public.mark') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN true;
	END $$});

sub fill
{
	my ($options, $layout) = @_;

	sql(qq{
		DROP TABLE IF EXISTS t;
		TRUNCATE totals;
		CREATE TABLE t (id integer, at timestamptz, filler char(600) DEFAULT '') @{[ $layout // '' ]};
		INSERT INTO t SELECT g, timestamptz '2020-01-01' + g * interval '1 min' FROM generate_series(1, $EXPIRED) g;
		ANALYZE t;
		SELECT retention_add_policy('t', time_column => 'at', expire_after => '1 day', batch_rows => 50, $options, on_purge => '
			WITH added AS (
				INSERT INTO totals SELECT id % 7, count(*), sum(id) FROM purged GROUP BY 1
				ON CONFLICT (bucket) DO UPDATE SET n = totals.n + excluded.n, total = totals.total + excluded.total RETURNING 1)
			SELECT gate((SELECT max(id) FROM purged)) FROM added')});
	return;
}

sub start_pass
{
	my ($mark, $helpers) = @_;

	sql("SELECT setval('mark', $mark)");
	my $leader = IPC::Run::start(
		[ 'psql', '-qX', '-d', $node->connstr('postgres') . ' application_name=leader', '-c', "CALL retention_apply_batched('t')" ],
		'<', \undef, '>', \my $output, '2>&1');

	wait_until($node, qq{
		SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep') AND (SELECT count(*) $HELPERS) = $helpers});
	return $leader;
}

# The rows that are left and those that were rolled up make up the table, and the count of the former is as given.
sub totals_are_exact
{
	my ($remaining, $name) = @_;

	return is(
		sql(qq{
			SELECT count(*) + (SELECT coalesce(sum(n), 0) FROM totals),
				coalesce(sum(id), 0) + (SELECT coalesce(sum(total), 0) FROM totals), count(*) $remaining
			FROM t}),
		join(q{|}, $EXPIRED, $EXPIRED * ($EXPIRED + 1) / 2, 't'), $name);
}

my $LEAVES = q{PARTITION BY RANGE (at);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2020-01-01 10:00');
	CREATE TABLE t2 PARTITION OF t FOR VALUES FROM ('2020-01-01 10:00') TO ('2020-01-02');
	CREATE TABLE t3 PARTITION OF t FOR VALUES FROM ('2020-01-02') TO ('2020-01-09');
	CREATE TABLE t4 PARTITION OF t FOR VALUES FROM ('2020-01-09') TO (MAXVALUE)};

for my $case (
	[ 'sweep', 0, 'workers => 1' ],
	[ 'sweep', 2, 'workers => 3' ],
	[ 'batch', 0, 'stop_above_percent => 100::float8' ],
	[ 'leaf', 0, "partition_by => 'at'", $LEAVES ])
{
	my ($path, $helpers, @definition) = @{$case};
	my $name = "$path, $helpers helpers";

	fill(@definition);
	my $leader = start_pass(1000, $helpers);
	sql("SELECT pg_cancel_backend(pid) $LEADER");
	$leader->finish;
	wait_until($node, "SELECT count(*) = 0 $HELPERS");
	totals_are_exact('> 0', "$name: after a cancel");

	$leader = start_pass(2000, $helpers);
	$node->stop('immediate');
	$leader->finish;
	$node->start;
	totals_are_exact('> 0', "$name: after a crash");

	sql("SELECT setval('mark', $EXPIRED); CALL retention_apply_batched('t')");
	totals_are_exact('= 0', "$name: at the end");
	like(sql('SELECT status, method FROM retention_passes ORDER BY pass_id DESC LIMIT 1'),
		qr/^done[|](.*;\ )?$path/x, "$name: by that path");
}

fill('workers => 1');
sql(q{INSERT INTO totals SELECT g, 0, 0 FROM generate_series(0, 6) g});
my $locker = IPC::Run::start(
	[ 'psql', '-qX', '-d', $node->connstr('postgres') . ' application_name=leader', '-c', 'UPDATE totals SET n = 0; SELECT gate(9999)' ],
	'<', \undef, '>', \my $output, '2>&1');
wait_until($node, "SELECT EXISTS (SELECT $LEADER AND wait_event = 'PgSleep')");
is(sql(q{SELECT status, row_count FROM retention_apply('t')}), 'more|0', 'a pass gives way to a writer of its totals');
sql(q{SELECT setval('mark', 9999)});
$locker->finish;

my $decodes = -f $node->config_data('--pkglibdir') . '/wal2json.so';

if (sql(q{SELECT count(*) FROM pg_settings WHERE name = 'output_plugin_libraries'}))
{
	$node->append_conf('postgresql.conf', "output_plugin_libraries = 'wal2json'");
	$node->restart;
}
sql(q{SELECT pg_create_logical_replication_slot('cdc', 'wal2json')}) if $decodes;
sql(join "\n", slurp_file('docs/on_purge.md') =~ /^```sql\n(.*?)^```/gmsx);
is(sql('SELECT *, (SELECT count(*) FROM clicks) FROM daily'), '2020-01-01|2|1', 'recipe: a roll-up');
is(sql(q{SELECT encode(lo_get(oid), 'escape') FROM pg_largeobject_metadata}), 'new', 'recipe: large objects');
is(sql('SELECT path FROM files_to_delete'), 'mail/1.pdf', 'recipe: an outbox');
SKIP:
{
	skip 'wal2json is not installed', 2 if !$decodes;
	my $changes = q{pg_logical_slot_peek_changes('cdc', NULL, NULL, 'format-version', '2', 'add-tables', 'public.events')};
	my ($printed) = slurp_file('docs/on_purge.md') =~ /^([{]"action".*)$/mx;

	like(sql("SELECT string_agg(data::json ->> 'action', '') FROM $changes"),
		qr/BDDMC/x, 'recipe: a message follows the deletes, in their transaction');
	is(sql("SELECT data FROM $changes WHERE data::json ->> 'action' = 'M'"), $printed, 'and is as the manual prints it');
}

done_testing();
