# Whatever ends a purge with undo_for, each row is in its table or in the store.  And the store
# comes through a dump and pg_upgrade.
#
# A batch waits at a gate once it has deleted and stored rows beyond the mark.

use strict;
use warnings;

use IPC::Run;
use RetentionTest;
use Test::More;

my $node = start_node('main', install => old_install(), conf => "log_statement = none\nautovacuum = off");
my $ROWS = 3000;
my $HELPERS = q{FROM pg_stat_activity WHERE backend_type = 'retention helper'};
my $LEADER = q{FROM pg_stat_activity WHERE application_name = 'leader'};

sub sql
{
	my ($sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', "SET client_min_messages = warning; $sql");
}

sub start_session
{
	my ($name, $sql) = @_;

	return IPC::Run::start([ 'psql', '-qX', '-d', $node->connstr('postgres') . " application_name=$name", '-c', $sql ],
		'<', \undef, '>', \my $output, '2>&1');
}

# The gate is a trigger on the store, since one on the table would rule out a sweep.
sql(q{
	CREATE SEQUENCE mark;
	CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		WHILE (SELECT sum(row_count) FROM _retention.undo) > pg_sequence_last_value('public.mark') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE TRIGGER gate AFTER INSERT ON _retention.undo EXECUTE FUNCTION gate()});

my %ends = (
	cancel => sub { sql("SELECT pg_cancel_backend(pid) $LEADER") },
	crash => sub { $node->stop('immediate'); $node->start });

my $LEAVES = q{PARTITION BY RANGE (at);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2020-01-01 10:00');
	CREATE TABLE t2 PARTITION OF t FOR VALUES FROM ('2020-01-01 10:00') TO ('2020-01-09');
	CREATE TABLE t3 PARTITION OF t FOR VALUES FROM ('2020-01-09') TO (MAXVALUE)};

for my $case (
	[ 'sweep', 0, 'workers => 1' ],
	[ 'sweep', 2, 'workers => 3' ],
	[ 'batch', 0, 'stop_above_percent => 100' ],
	[ 'leaf', 0, "leaves => 'drop'", $LEAVES ])
{
	my ($path, $helpers, $options, $layout) = @{$case};

	for my $end (sort keys %ends)
	{
		my $name = "$end of a $path with $helpers helpers";

		sql(qq{
			DROP TABLE IF EXISTS t;
			CREATE TABLE t (id integer, at timestamptz, filler char(600) DEFAULT '') @{[ $layout // '' ]};
			INSERT INTO t SELECT g, timestamptz '2020-01-01' + g * interval '1 min' FROM generate_series(1, $ROWS) g;
			ANALYZE t;
			SELECT setval('mark', 1000);
			SELECT retention_add_policy('t', time_column => 'at', expire_after => '1 day', batch_rows => 50,
				undo_for => '1 day', $options)});
		sql(q{SELECT retention_apply('t', as_of => '2020-01-02 10:00')}) if $layout;
		my $leader = start_session('leader', q{CALL retention_apply_batched('t')});

		wait_until($node, "SELECT count(*) = $helpers + 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
		sql(q{CHECKPOINT});
		$ends{$end}->();
		$leader->finish;
		wait_until($node, "SELECT count(*) = 0 $HELPERS");
		is( sql(q{SELECT count(*), count(DISTINCT id), count(DISTINCT place)
				FROM (SELECT id, 1 AS place FROM t UNION ALL SELECT id, 2 FROM retention_purged(NULL::t)) s}),
			"$ROWS|$ROWS|2", "$name: each row is in one place");
		if ($layout)
		{
			is(sql('SELECT count(*) FROM t2'), $ROWS - 600, 'the leaf that was being stored is whole');
		}
		else
		{
			like(sql('SELECT method FROM retention_passes ORDER BY pass_id DESC LIMIT 1'), qr/^$path/, 'on that path');
		}
		is(sql(q{SELECT FROM retention_restore('t'); SELECT count(*), count(DISTINCT id) FROM t}) =~ s/^\s+//r,
			"$ROWS|$ROWS", 'and all come back');
	}
}

my $CONTENTS = 'SELECT md5(string_agg(k::text, chr(10) ORDER BY k::text)), count(*) FROM kinds k';
my $RESTORE = q{SET DateStyle = 'SQL, DMY'; SELECT restored, conflicts FROM retention_restore('kinds'); RESET DateStyle};

sql('DROP TRIGGER gate ON _retention.undo; DROP FUNCTION gate; CREATE ROLE keeper; GRANT CREATE ON SCHEMA public TO keeper');
$node->safe_psql('postgres', "SET ROLE keeper;\n\\i test/lib/undo_values.sql");
my $contents = sql($CONTENTS);
sql(q{SELECT retention_add_policy('kinds', time_column => 'at', expire_after => '1 day', undo_for => '1 day');
	SELECT retention_apply('kinds'); CREATE DATABASE copy});

my $file = $node->basedir . '/store.dump';
$node->command_ok([ qw(pg_dump -Fc -f), $file, 'postgres' ], 'the store is dumped');
$node->command_ok([ qw(pg_restore --exit-on-error -d copy), $file ], 'and restored');
is(sql("SET ROLE keeper; $RESTORE; $CONTENTS", 'copy'), "4|0\n$contents", 'its rows come back exactly');

$node = upgrade_node($node, preload => 1, conf => "retention.naptime = '200ms'");
is(sql("$RESTORE; $CONTENTS"), "4|0\n$contents", 'and they do after pg_upgrade');

sql(q{CREATE TABLE brief AS SELECT date '2020-01-01' AS at;
	SELECT retention_add_policy('brief', time_column => 'at', expire_after => '1 day', undo_for => '1 ms', run_every => '200 ms')});
wait_until($node, q{SELECT NOT EXISTS (TABLE brief) AND NOT EXISTS (SELECT FROM retention_undoable WHERE policy = 'brief')});
is(sql('SELECT count(*) FROM retention_purged(NULL::brief)'), 0, 'the worker empties a store that has had its time');

done_testing();
