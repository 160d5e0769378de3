# Days roll from a hot node to a cold one while a query node's readers add them up.

use strict;
use warnings;

use OverlapTest;
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $ROLLOVERS = 50;
my $hot = start_data_node('hot');
my $cold = start_data_node('cold');
load_days($hot, 1, $ROLLOVERS + 2);
my $query = start_query_node('query', 'day', $hot, $cold);
add_query_node($hot, $query, 'day');
link_server($hot, $cold);
my $TOTAL = ($ROLLOVERS + 2) * 100;

sql($hot, q{
	CREATE FOREIGN TABLE cold (day date, amount integer) SERVER cold OPTIONS (table_name 'events');
	SELECT retention_add_policy('events', time_column => 'day', expire_after => '0 days',
		batch_rows => 30)});

# Copies a day, commits, and purges it.
sub roll_over
{
	my ($day, $more) = @_;

	return qq{
		INSERT INTO cold SELECT day, amount FROM events WHERE day = date '2019-12-31' + $day
			AND NOT EXISTS (SELECT FROM cold WHERE day = date '2019-12-31' + $day);
		CALL retention_apply_batched('events', as_of => date '2020-01-01' + $day $more);};
}

sql($hot, roll_over(1, ', row_limit => 60'));
is(sql($query, 'SELECT count(*) FROM events'),
	$TOTAL - 60, 'without masking, a reader between two batches gets a wrong total');
sql($hot, roll_over(1, ''));
sql($query, q{CALL retention_refresh_overlap('events')});
sql($hot, q{SELECT retention_alter_policy('events', mask_first => true)});

sql($hot, roll_over(2, ', row_limit => 60'));
is(sql($hot, q{SELECT count(*) FROM events WHERE day = '2020-01-02'}), 40, 'at the same point');
is(sql($query, 'SELECT count(*) FROM events'), $TOTAL, 'with masking, the total is right');
sql($hot, roll_over(2, ''));

# Each reader records its totals until it is told to stop.  Some transactions begin by taking a
# local snapshot, or a remote one on just one of the nodes, and read the view only later.
sql($query, q{
	CREATE TABLE totals (reader text, total bigint);
	CREATE TABLE stop ();
	CREATE PROCEDURE read(isolation text, several boolean) LANGUAGE plpgsql AS $$
	DECLARE
		reader text := isolation || CASE WHEN several THEN ', several' ELSE ', single' END;
	BEGIN
		PERFORM set_config('default_transaction_isolation', isolation, false);
		FOR round IN 1 .. 1000000 LOOP
			COMMIT;
			ASSERT current_setting('transaction_isolation') = isolation;
			EXIT WHEN EXISTS (SELECT FROM stop);
			IF several THEN
				CASE round % 3
					WHEN 0 THEN PERFORM FROM hot LIMIT 1;
					WHEN 1 THEN PERFORM FROM cold LIMIT 1;
					ELSE NULL;
				END CASE;
				PERFORM pg_sleep(round % 7 * 0.005);
				INSERT INTO totals SELECT reader, count(*) FROM events;
			END IF;
			INSERT INTO totals SELECT reader, count(*) FROM events;
		END LOOP;
	END $$;
	ALTER SERVER hot OPTIONS (fetch_size '10000');
	ALTER SERVER cold OPTIONS (fetch_size '10000')});

my @readers = map { in_background($query, "CALL read($_)") } "'read committed', false",
  "'read committed', true", "'repeatable read', false", "'repeatable read', true";
wait_until($query, 'SELECT count(DISTINCT reader) = 4 FROM totals');
sql($query, 'DELETE FROM totals');
for my $day (3 .. $ROLLOVERS + 2)
{
	sql($hot, roll_over($day, ''));
	sql($query, q{CALL retention_refresh_overlap('events')}) if $day % 10 == 0;

	# Spread the reads over the roll-overs, however fast the machine is.
	sql($query, qq{DO \$\$ BEGIN
		WHILE (SELECT count(*) FROM totals) < ($day - 2) * 40 LOOP PERFORM pg_sleep(0.005); END LOOP;
		END \$\$});
}
sql($query, 'INSERT INTO stop DEFAULT VALUES');
is(join('', map { $_->() } @readers), '', 'no reader failed');

note sql($query, 'SELECT reader, count(*) FROM totals GROUP BY 1');
cmp_ok(sql($query, 'SELECT count(*) FROM totals'), '>=', 2000, 'there were 2,000 reads');
is(sql($query, 'SELECT count(DISTINCT reader) FROM totals'), 4, 'of every kind');
is(sql($query, 'SELECT DISTINCT total FROM totals'), $TOTAL, 'and all were right');
is(sql($hot, 'SELECT count(*) FROM events'), 0, 'all days have left the hot node');
is(sql($hot, 'TABLE retention_masks') . sql($query, 'TABLE retention_masks'), '', 'no mask is left');

done_testing();
