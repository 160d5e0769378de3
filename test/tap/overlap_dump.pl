# A data node that is restored from a dump keeps its masks and query nodes, and goes on with them.

use strict;
use warnings;

use OverlapTest;
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $hot = start_data_node('hot');
my $cold = start_data_node('cold');
load_days($_, 1, 4) for $hot, $cold;
my $query = start_query_node('query', 'day', $hot, $cold);
add_query_node($hot, $query, 'day');

# Day 3 is masked by hand.  A pass masks day 1, and fails when half of it is gone.
my $PASS = q{CALL retention_apply_batched('events', as_of => '2020-01-02')};

sql($hot, q{
	CALL retention_mask('events', 'day', '{2020-01-03}');
	CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF (SELECT count(*) FROM events WHERE day = '2020-01-01') < 50 THEN
			RAISE 'no further';
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER refuse AFTER DELETE ON events EXECUTE FUNCTION refuse();
	SELECT retention_add_policy('events', partition_by => 'day', expire_after => '0 days',
		batch_rows => 30, mask_first => true)});
like(sql_error($hot, $PASS), qr/no further/, 'the pass fails');
sql($hot, 'DROP TRIGGER refuse ON events');

my $MASKS = 'SELECT member, state, policy FROM retention_masks ORDER BY 1';
my $STATE = 'SELECT * FROM retention_masks ORDER BY member; TABLE retention_query_nodes';
my $state = sql($hot, $STATE);
my $dump = $hot->basedir . '/hot.dump';

is(sql($hot, $MASKS), "2020-01-01|purging|events\n2020-01-03|masked|", 'there are masks of both kinds to carry');
$hot->command_ok([ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'the dump');
$hot->safe_psql('template1', 'DROP DATABASE postgres (FORCE); CREATE DATABASE postgres');
$hot->command_ok([ qw(pg_restore --exit-on-error -d postgres), $dump ], 'the restore, in place of the original');

is(sql($hot, $STATE), $state, 'masks and query nodes are carried');
is(served($query), '1 cold 100, 2 hot 100, 3 cold 100, 4 hot 100', 'readers get every row once');
like(sql_error($hot, q{CALL retention_unmask('events', 'day', '{2020-01-01}')}),
	qr/cannot unmask partly purged/, 'the half-purged day cannot be unmasked');

my $ACKNOWLEDGED = { success => 't', succeeded => '{query}', failed => {} };

is_deeply(report($hot, q{CALL retention_mask('events', 'day', '{2020-01-04}')}),
	$ACKNOWLEDGED, 'a new mask reaches the query node');
is_deeply(report($hot, q{CALL retention_unmask('events', 'day', '{2020-01-03}')}),
	$ACKNOWLEDGED, 'a restored one can be taken off');
is(served($query), '1 cold 100, 2 hot 100, 3 hot 100, 4 cold 100', 'and the routes follow');

# The first pass may do no more than notice that the day's rows were written anew.
sql($hot, "SELECT retention_resume(); $PASS; $PASS");
is(sql($hot, 'SELECT min(day), count(*), (SELECT sum(row_count) FROM retention_audit) FROM events'),
	'2020-01-02|300|100', 'once resumed, the policy finishes the day, and the audit is exact');
is(sql($hot, $MASKS) . ' ' . sql($query, $MASKS),
	'2020-01-04|masked| 2020-01-04|received|', 'it clears its own mask on both nodes');
is(served($query), '1 cold 100, 2 hot 100, 3 hot 100, 4 cold 100', 'readers still get every row once');

done_testing();
