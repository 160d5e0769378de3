# What a pass that masks first deletes, where two applications route one table by different columns.

use strict;
use warnings;

use OverlapTest;
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $hot = start_data_node('hot');
my $cold = start_data_node('cold');

# Only Japan can go.  France keeps a fresh row, which keeps the euro, and so Germany.
sql($_, q{
	INSERT INTO events (day, country, currency, amount)
	SELECT day::date, country, currency, n FROM generate_series(1, 10) n, (VALUES
		('2020-01-01', 'JP', 'JPY'), ('2020-01-01', 'DE', 'EUR'), ('2020-01-01', 'FR', 'EUR'),
		('2020-02-01', 'FR', 'EUR'), ('2020-03-01', 'CH', 'CHF'), ('2020-03-01', NULL, 'CHF'),
		('2020-04-01', 'US', 'USD'), ('2020-05-01', 'GB', 'GBP')) v (day, country, currency)})
  for $hot, $cold;
my $sales = start_query_node('sales', 'country', $hot, $cold);
my $books = start_query_node('books', 'currency', $hot, $cold);
add_query_node($hot, $sales, 'country');
add_query_node($hot, $books, 'currency');
sql($hot, q{SELECT retention_add_policy('events', time_column => 'day', expire_after => '0 days',
	mask_first => true, batch_rows => 7)});

sub pass_sql
{
	my ($month) = @_;

	return "CALL retention_apply_batched('events', as_of => '2020-0$month-15')";
}

sub countries
{
	my ($node) = @_;

	return sql($node, q{SELECT string_agg(DISTINCT coalesce(country, '??'), ' ') FROM events
		WHERE copy = 'hot'});
}

# The hot node has these countries, both views take just those from it, and no mask is left.
sub is_settled
{
	my ($countries, $name) = @_;
	my @nodes = ($hot, $sales, $books);

	is_deeply(
		[   (map { countries($_) } @nodes),
			(map { sql($_, 'SELECT count(*) FROM events') } $sales, $books),
			(map { sql($_, 'TABLE retention_masks') } @nodes) ],
		[ ($countries) x 3, 80, 80, ('') x 3 ], $name);
}

like(sql_error($hot, q{SELECT retention_apply('events')}), qr/mask_first/, 'retention_apply refuses');
is( sql($hot, q{SELECT row_count, skipped_count
		FROM retention_apply('events', dry_run => true, as_of => '2020-01-15')}),
	'10|20', 'a dry run predicts which members go whole');
is( sql($hot, q{SELECT row_count FROM retention_preview('events', as_of => '2020-01-15')
		WHERE reason = 'refused'}),
	20, 'and so does the preview');

$books->stop;
like(sql_error($hot, pass_sql(1)),
	qr/query node "books"/, 'one application is down');
$books->start;
is_settled('?? CH DE FR GB JP US', 'nothing is deleted, and the masks of the other are lifted');

sql($hot, pass_sql(1));
is_settled('?? CH DE FR GB US', 'only what is whole in both columns goes');
like(
	sql($hot, 'SELECT row_count, skipped_count, detail FROM retention_passes ORDER BY pass_id DESC LIMIT 1'),
	qr/^10\|20\|.*only part of/, 'the pass says why the rest stays');
is(sql($books, 'SELECT member, source FROM retention_routes'), 'JPY|cold', 'the route outlives the mask');

subtest 'a hold placed while the pass waits keeps its whole member' => sub {
	my $reader = $books->background_psql('postgres');

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	my $pass = in_background($hot, pass_sql(2));
	wait_until($books, 'SELECT count(*) = 1 FROM retention_masks');
	my $hold = sql($hot, q{SELECT retention_hold('events', 'audit', $$country = 'DE' AND amount = 1$$)});
	$reader->quit;
	$pass->();
	is_settled('?? CH DE FR GB US', 'nothing goes, and the masks are lifted');
	sql($hot, "SELECT retention_release($hold)");
};

sql($hot, pass_sql(3));
is_settled('GB US', 'several members go at once, NULL among them');

subtest 'a reader that is too slow fails the pass' => sub {
	my $reader = $sales->background_psql('postgres');

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	like(sql_error($hot, "SET retention.mask_wait = '2s'; " . pass_sql(4)),
		qr/query node "sales": timed out/, 'which names the node');
	is_settled('GB US', 'and lifts its masks at once');
	$reader->quit;
};

subtest 'a pass leaves the masks that were placed by hand' => sub {
	report($hot, q{CALL retention_mask('events', 'country', '{US}')});
	sql($hot, pass_sql(4));
	is(sql($hot, 'SELECT member, policy FROM retention_masks'), 'US|', 'on the data node');
	is(sql($sales, 'SELECT member FROM retention_masks'), 'US', 'and on the query node');
	report($hot, q{CALL retention_unmask('events', 'country', '{US}')});
	is_settled('GB', 'until they are taken off');
};

subtest 'a reader with an old remote snapshot never sees part of a cleared member' => sub {
	my $reader = $sales->background_psql('postgres');
	my $count = q{SELECT count(*) FROM events WHERE country = 'GB'};

	sql($hot, pass_sql(5) =~ s/\)$/, row_limit => 6)/r);
	is(sql($hot, 'SELECT DISTINCT state FROM retention_masks'), 'purging', 'the member is partly purged');
	is($reader->query_safe("BEGIN; $count"), 10, 'the reader starts');
	sql($hot, pass_sql(5));
	is($reader->query_safe($count), 10, 'after the clear it still reads the other copy');
	sql($sales, q{CALL retention_refresh_overlap('events')});
	is($reader->query_safe($count), 10, 'and after a refresh');
	$reader->quit;
	is_settled('', 'all is purged');
};

subtest 'a member that no later source has stays' => sub {
	sql($hot, q{INSERT INTO events VALUES ('2020-01-01', 'N"O, W', 'NOK'), ('2020-01-01', 'JP', 'JPY')});
	sql($hot, pass_sql(1));
	is(sql($hot, 'SELECT country FROM events'), 'N"O, W', 'while one with a copy goes');
	like(sql($hot, 'SELECT status, detail FROM retention_passes ORDER BY pass_id DESC LIMIT 1'),
		qr/^done\|.*no later source/, 'the pass says why');
	sql($hot, 'DELETE FROM events');
	is_settled('', 'no mask is left');
};

# From here on, the hot node is the last source.
sql($_->[0], "DROP VIEW events; SELECT retention_create_overlap('events', '$_->[1]', '{hot}')")
  for [ $sales, 'country' ], [ $books, 'currency' ];

sub is_empty_everywhere
{
	my ($name) = @_;
	my $count = 'SELECT count(*) FROM (SELECT FROM events UNION ALL SELECT FROM retention_masks) r';

	return is(join(' ', map { sql($_, $count) } $hot, $sales, $books), '0 0 0', $name);
}

subtest 'the last copy is hidden, deleted and forgotten' => sub {
	my $load = q{INSERT INTO events VALUES ('2020-01-01', 'IS', 'ISK')};
	my $reader = $sales->background_psql('postgres');
	my $count = q{SELECT count(*) FROM events WHERE country = 'IS'};

	sql($hot, "$load; $load; " . pass_sql(1) =~ s/\)$/, row_limit => 1)/r);
	is($reader->query_safe("BEGIN; $count"), 0, 'a reader starts when half of it is left');
	my $pass = in_background($hot, pass_sql(1));
	wait_until($hot, q{SELECT bool_or(state = 'clearing') FROM retention_masks});
	wait_until($sales, q{SELECT count(*) = 1 FROM pg_stat_activity
		WHERE application_name = 'retention' AND wait_event = 'Extension'});
	is($reader->query_safe($count), 0, 'it stays hidden until that reader has ended');
	$reader->quit;
	$pass->();
	is_empty_everywhere('it is gone');
	sql($hot, $load);
	is(countries($sales), 'IS', 'a new row of it shows at once');
};

subtest 'the worker masks too, with the user mapping of the table\'s owner' => sub {
	sql($hot, q{
		CREATE ROLE ann;
		GRANT USAGE ON FOREIGN SERVER sales, books TO ann;
		ALTER TABLE events OWNER TO ann;
		SELECT retention_resume('events')});
	like(sql_error($hot, pass_sql(1)), qr/user mapping not found for role "ann"/,
		'a pass does not borrow its caller\'s');
	is(countries($hot), 'IS', 'and deletes nothing');

	sql($hot, "CREATE USER MAPPING FOR ann SERVER $_ OPTIONS (user 'postgres', password_required 'false')")
	  for qw(sales books);
	$hot->append_conf('postgresql.conf',
		"shared_preload_libraries = 'retention'\nretention.naptime = '100ms'");
	$hot->restart;
	sql($hot, q{SELECT retention_alter_policy('events', run_every => '1 second')});
	wait_until($hot, 'SELECT NOT EXISTS (TABLE events) AND NOT EXISTS (TABLE retention_masks)');
	is_empty_everywhere('the worker purges and clears');
};

done_testing();
