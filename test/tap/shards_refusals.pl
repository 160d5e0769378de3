# A shard that will not do what a pass asks fails that pass, with the cause, and no other.

use strict;
use warnings;

use OverlapTest qw(sql sql_error start_shard);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = start_shard($main, 'east');

sql($shard, q{
	CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
	CREATE TABLE notes (event int REFERENCES events DEFERRABLE);
	CREATE TRIGGER defer BEFORE DELETE ON events EXECUTE FUNCTION defer_all();
	INSERT INTO events SELECT n, timestamptz '2020-01-01 10:00' + n * interval '1 day' FROM generate_series(1, 5) n;
	INSERT INTO notes VALUES (3)});
sql($main, q{
	CREATE FOREIGN TABLE events (id int, at timestamptz) SERVER east;
	CREATE FOREIGN TABLE rounded (at date) SERVER east OPTIONS (table_name 'events');
	CREATE TABLE visits AS SELECT date '2020-01-01' AS at;
	SELECT retention_add_policy(t, time_column => 'at', expire_after => '1 day')
	FROM unnest('{events,rounded,visits}'::regclass[]) t;
	SELECT retention_add_policy('rounded', name => 'ranked', time_column => 'at', partition_by => 'at', keep_last => 1)});

like(sql_error($main, 'CALL retention_apply_batched()'), qr/3 retention policies failed/, 'the call fails at its end');

sub health
{
	my ($policy) = @_;

	return sql($main, "SELECT state, rows_total, problem FROM retention_health WHERE policy = '$policy'");
}

like(health('events'), qr/^failing[|]0[|].*foreign key/, 'a commit that the shard refuses is a failure');
like(health($_), qr/^failing[|]0[|].*types/, "$_: so is a column that rounds the shard's values") for qw(rounded ranked);
is(health('visits'), 'ok|1|', 'a later policy is applied');
is(sql($shard, 'SELECT count(*) FROM events'), 5, 'the shard has lost no row');

sql($main, q{
	CREATE TABLE prices (at, price, note) AS VALUES (timestamptz '2020-01-01 10:00', 1.25::numeric(6, 2), 'a ');
	CREATE FOREIGN TABLE old_prices (at timestamptz, price numeric OPTIONS (column_name 'Cost'), note text) SERVER east;
	SELECT retention_add_policy('prices', time_column => 'at', expire_after => '1 day', move_to => 'old_prices')});
for my $case (
	[ 'TABLE old_prices (at date, "Cost" numeric, note text)', qr/column "at" as date/ ],
	[ 'TABLE old_prices (at timestamptz, "Cost" numeric(5, 1), note text)', qr/column "price" as numeric\(5,1\)/ ],
	[ 'TABLE old_prices (at timestamptz, "Cost" numeric, note varchar(1))', qr/column "note" as character varying/ ],
	[ 'UNLOGGED TABLE old_prices (at timestamptz, "Cost" numeric, note text)', qr/is unlogged/ ])
{
	sql($shard, "CREATE $case->[0]");
	like(sql_error($main, q{SELECT retention_apply('prices')}), $case->[1], "no move to $case->[0]");
	sql($shard, 'DROP TABLE old_prices');
}
sql($shard, 'CREATE TABLE old_prices (at timestamptz, "Cost" numeric(9, 2), note varchar)');
sql($main, q{SELECT retention_apply('prices')});
is(sql($shard, 'SELECT "Cost", note FROM old_prices'), '1.25|a ', 'other types that hold the values are fine');

# An event trigger keeps one local leaf.  The other leaves' rows go, here and on the shard.
sql($shard, q{CREATE TABLE mixed_far AS SELECT date '2020-01-05' AS at});
sql($main, q{
	CREATE TABLE mixed (at date) PARTITION BY RANGE (at);
	CREATE TABLE mixed_kept PARTITION OF mixed FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
	CREATE TABLE mixed_new PARTITION OF mixed FOR VALUES FROM ('2022-01-01') TO (MAXVALUE);
	CREATE FOREIGN TABLE mixed_far PARTITION OF mixed FOR VALUES FROM ('2020-01-01') TO ('2021-01-01') SERVER east;
	INSERT INTO mixed VALUES ('2021-01-05'), ('2021-01-06'), ('2022-01-05'), (current_date);
	SELECT retention_add_policy('mixed', time_column => 'at', expire_after => '1 year');
	CREATE OR REPLACE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
	CREATE EVENT TRIGGER guard ON ddl_command_start WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION refuse();
	CALL retention_apply_batched('mixed')});
is( sql($main, q{
		SELECT status, row_count, skipped_count, detail ~ 'mixed_kept stays', (SELECT count(*) FROM mixed_kept)
		FROM retention_passes ORDER BY pass_id DESC LIMIT 1}),
	'done|2|2|t|2', 'a refused leaf keeps its rows beside a foreign leaf');

done_testing();
