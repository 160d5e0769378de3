# Masks across real servers: what a node waits for, nodes that fail or join late, rights and dumps.

use strict;
use warnings;

use OverlapTest;
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $hot = start_data_node('hot');
my $cold = start_data_node('cold');
load_days($hot, 2, 3);
load_days($cold, 1, 2);
my $q1 = start_query_node('q1', 'day', $hot, $cold);
add_query_node($hot, $q1, 'day');

my $FROM_HOT = '1 cold 100, 2 hot 100, 3 hot 100';
my $FROM_COLD = '1 cold 100, 2 cold 100, 3 hot 100';
my $OK = { success => 't', succeeded => '{q1}', failed => {} };
my $WAITING = q{SELECT count(*) = 1 FROM pg_stat_activity
	WHERE application_name = 'retention' AND wait_event = 'Extension'};

sub call
{
	my ($verb, $day, $more) = @_;

	return "CALL retention_$verb('events', 'day', '{2020-01-0$day}'" . ($more ? ", $more)" : ')');
}

sub count_day
{
	my ($reader, $day) = @_;

	return $reader->query_safe("SELECT count(*) FROM events WHERE day = '2020-01-0$day'");
}

is(served($q1), $FROM_HOT, 'each day is counted once');
my @remote = grep { /Remote SQL/ } split /\n/,
  sql($q1, 'EXPLAIN VERBOSE SELECT amount FROM events WHERE amount > 7');
is(scalar(grep { /amount > 7/ && /day (= ANY|<> ALL) \(\$\d/ } @remote),
	2, 'routes and the reader\'s filter reach both sources');

is_deeply(report($hot, call('mask', 2)), $OK, 'a mask is acknowledged');
is(served($q1), $FROM_COLD, 'and the day comes from the other copy');
is(sql($q1, 'SELECT relation, member, state FROM retention_masks'),
	'hot|2020-01-02|received', 'the query node lists the mask');

subtest 'a dump of a query node keeps its routes and masks' => sub {
	my $dump = $q1->basedir . '/dump.sql';

	$q1->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dump');
	sql($q1, 'CREATE DATABASE restored');
	$q1->safe_psql('restored', "\\i $dump");
	is( $q1->safe_psql(
			'restored', q{CALL retention_refresh_overlap('events');
			SELECT copy, count(*) FROM events GROUP BY 1 ORDER BY 1}),
		"cold|200\nhot|100", 'restored');
};

sql($q1, q{DROP VIEW events; SELECT retention_create_overlap('events', 'day', '{hot,cold}')});
is(served($q1), $FROM_COLD, 'a view that is made again honours the masks');
is_deeply(report($hot, call('unmask', 2)), $OK, 'unmasking is acknowledged');
is(served($q1), $FROM_HOT, 'and the day is back');

my $reader = $q1->background_psql('postgres');

subtest 'an old snapshot holds back the acknowledgement, though it has read nothing' => sub {
	my $pid = $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_backend_pid()');
	my $cut_off = in_background($hot, call('mask', 2, 'retries => 0'));

	wait_until($q1, 'SELECT count(*) = 1 FROM retention_masks');
	sql($q1, q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE application_name = 'retention'});
	like($cut_off->(), qr/^f\|/, 'a request that is cut off has failed');
	like(report($hot, call('mask', 2, "wait => '2 s'"))->{failed}{q1},
		qr/^timed out/, 'another waits too, though the route has changed');
	ok($q1->wait_for_log(qr/process $pid\b.*old route/), 'and names the reader');
	is(sql($hot, 'SELECT state FROM retention_masks'), 'masking', 'the mask is not acknowledged');
	is(served($q1), $FROM_COLD, 'new readers take the new route');
	my $mask = in_background($hot, call('mask', 2));
	wait_until($q1, $WAITING);
	is($reader->query_safe(q{SELECT DISTINCT copy FROM events WHERE day = '2020-01-02'}),
		'hot', 'the old reader takes the old one');
	$reader->query_safe('COMMIT');
	is($mask->(), 't|{q1}|{}', 'the acknowledgement follows its end');
	is(sql($hot, 'SELECT state FROM retention_masks'), 'masked', 'and is recorded');
	report($hot, call('unmask', 2));
};

# Each of these opens a snapshot on the cold node before day 3 is copied there.
sql($cold, 'CREATE TABLE other AS SELECT 1 AS n');
sql($q1, 'CREATE FOREIGN TABLE other (n integer) SERVER cold');
for my $first (
	'SELECT count(*) FROM events',
	'SELECT count(*) FROM other',
	'SAVEPOINT s; SELECT count(*) FROM events; ROLLBACK TO s')
{
	$reader->query_safe("BEGIN; $first");
	load_days($cold, 3, 3);
	my $mask = in_background($hot, call('mask', 3));
	wait_until($q1, $WAITING);
	is(count_day($reader, 3), 100, "no new route meets the remote snapshot of: $first");
	$reader->query_safe('COMMIT');
	is($mask->(), 't|{q1}|{}', 'the mask succeeds afterwards');
	report($hot, call('unmask', 3));
	sql($cold, q{DELETE FROM events WHERE day = '2020-01-03'});
}

$reader->query_safe('BEGIN; SELECT 1');
is_deeply(report($hot, call('mask', 2)), $OK, 'an unrelated idle transaction is not waited for');
report($hot, call('unmask', 2));
$reader->query_safe('COMMIT');

subtest 'a mask holds no lock on its table while it waits' => sub {
	$reader->query_safe('BEGIN; SELECT count(*) FROM other');
	my $mask = in_background($hot, call('mask', 2));
	wait_until($q1, $WAITING);
	is(sql_error($hot, 'BEGIN; LOCK events NOWAIT; COMMIT'), '', 'the table can be locked');
	is(sql($hot, 'SELECT state FROM retention_masks'), 'masking', 'the intent is committed');
	$reader->query_safe('COMMIT');
	is($mask->(), 't|{q1}|{}', 'the mask succeeds');
	report($hot, call('unmask', 2));
};

subtest 'two nodes cannot each count on the copy of the other' => sub {
	add_query_node($cold, $q1, 'day');
	$reader->query_safe('BEGIN; SELECT count(*) FROM events');
	my $first = in_background($hot, call('mask', 2, 'require_copy => true'));
	wait_until($q1, $WAITING);
	my $second = in_background($cold, call('mask', 2, 'require_copy => true'));
	wait_until($q1, $WAITING =~ s/= 1/= 2/r);
	$reader->query_safe('COMMIT');
	is($first->(), 't|{q1}|{}', 'one succeeds');
	like($second->(), qr/^f.*forbidden: no other source/, 'the other is refused');
	is(served($q1), $FROM_COLD, 'the day is still served');
};

like(
	sql_error($q1, q{CALL _retention.receive_request('hot', 'day', 'lift', '{2020-01-02}', 1, 999)}),
	qr/overtaken/, 'a request that arrives late is refused');
is(served($q1), $FROM_COLD, 'and changes nothing');

my $q2 = start_query_node('q2', 'day', $hot, $cold);
link_server($hot, $q2);
$q2->stop;
like(
	sql_error($hot, q{SELECT retention_add_query_node('events', 'day', 'q2', 'hot', '300 ms')}),
	qr/ERROR.*current masks.*"q2"/,
	'a node that cannot take the current masks is not added');
$q2->start;
add_query_node($hot, $q2, 'day') for 1, 2;
is(served($q2), $FROM_COLD, 'a node that joins late gets them first');
is(sql($hot, 'SELECT server FROM retention_query_nodes ORDER BY 1'), "q1\nq2", 'and is listed once');
is(report($hot, call('unmask', 2))->{succeeded}, '{q1,q2}', 'both nodes acknowledge');

subtest 'a node that is down' => sub {
	$q2->stop;
	my $report = report($hot, call('mask', 2, 'retries => 2'));
	is("$report->{success} $report->{succeeded}", 'f {q1}', 'the other node succeeds');
	like($report->{failed}{q2}, qr/connection.*\(3 attempts\)/, 'the report gives the reason');
	is(served($q1), $FROM_COLD, 'a partial success is not rolled back');

	my $mask = in_background($hot, call('mask', 2, 'retries => 500'));
	$q2->start;
	is($mask->(), 't|{q1,q2}|{}', 'a retry finds it up again');
	report($hot, call('unmask', 2));
};

subtest 'a node that hangs' => sub {
	my ($postmaster) = split /\n/,
	  PostgreSQL::Test::Utils::slurp_file($q1->data_dir . '/postmaster.pid');

	kill 'STOP', $postmaster;
	my $output = in_background($hot, call('mask', 2, "wait => '2 s'"))->();
	kill 'CONT', $postmaster;
	like($output, qr/^f\|\{q2\}\|.*"q1": "timed out connecting/, 'is given up, and delays no other');
	report($hot, call('unmask', 2));
};

subtest 'a source that is locked' => sub {
	my $locker = $cold->background_psql('postgres');

	$locker->query_safe('BEGIN; LOCK events');
	like(report($hot, call('mask', 2, "wait => '500 ms'"))->{failed}{q1},
		qr/timed out/, 'does not outlast the wait');
	$locker->quit;
	is(report($hot, call('unmask', 2))->{success}, 't', 'and the mask can be withdrawn');
	is(served($q1) . sql($hot, 'TABLE retention_masks'), $FROM_HOT, 'without a trace');
};

subtest 'forbidden requests are not retried' => sub {
	for my $case (
		[ 'day', 'other', 'in no overlap' ],
		[ 'day', 'missing', 'in no overlap' ],
		[ 'country', 'hot', 'not the routing column' ])
	{
		my ($column, $source, $reason) = @{$case};

		sql($hot, q{SELECT retention_remove_query_node('events', 'q2')});
		like(sql_error($hot, "SELECT retention_add_query_node('events', '$column', 'Q2', '$source')"),
			qr/WARNING.*$reason/, "adding warns: $reason");
		like(report($hot, "CALL retention_mask('events', '$column', '{2020-01-02}')")->{failed}{q2},
			qr/^forbidden: (?!.*attempts).*$reason/, 'and the mask is refused');
		is(report($hot, "CALL retention_unmask('events', 'day', '{2020-01-02}')")->{success},
			't', 'what other nodes took can be undone');
	}
	sql($hot, q{SELECT retention_remove_query_node('events', 'q2')});
	is(sql($hot, 'TABLE retention_masks'), '', 'no mask is left');
};

subtest 'the nodes may name the column differently' => sub {
	sql($hot, 'ALTER TABLE events RENAME day TO dt');
	sql($q1, q{ALTER FOREIGN TABLE hot ALTER day OPTIONS (column_name 'dt')});
	is_deeply(report($hot, call('mask', 2) =~ s/'day'/'dt'/r), $OK, 'the registration follows');
	is(served($q1), $FROM_COLD, 'and the day moves');
	sql($hot, 'ALTER TABLE events RENAME dt TO day');
	sql($q1, 'ALTER FOREIGN TABLE hot ALTER day OPTIONS (DROP column_name)');
	report($hot, call('unmask', 2));
};

subtest 'a role connects only as itself, and with a password' => sub {
	my $as_ann = sub { report($hot, 'SET ROLE ann; ' . call('mask', 2))->{failed}{q1} // 'ok' };

	sql($hot, 'CREATE ROLE ann; ALTER TABLE events OWNER TO ann');
	sql($q1, q{CREATE ROLE ann LOGIN PASSWORD 'secret'});
	like($as_ann->(), qr/permission denied for foreign server/, 'it needs the server');
	sql($hot, 'GRANT USAGE ON FOREIGN SERVER q1 TO ann');
	like($as_ann->(), qr/user mapping not found for role "ann"/, 'and a mapping of its own');
	like(sql_error($hot, q{SET ROLE ann; SELECT retention_add_query_node('events', 'day', 'q1', 'x')}),
		qr/ERROR:  user mapping not found/, 'also to add a node');
	sql($hot, q{CREATE USER MAPPING FOR ann SERVER q1 OPTIONS (user 'ann')});
	like($as_ann->(), qr/password is required/, 'with a password');
	sql($hot, q{ALTER USER MAPPING FOR ann SERVER q1 OPTIONS (ADD password 'secret')});
	like($as_ann->(), qr/password is required/, 'which the node asks for');

	unlink $q1->data_dir . '/pg_hba.conf';
	$q1->append_conf('pg_hba.conf', "local all ann scram-sha-256\nlocal all all trust");
	$reader->quit;
	$q1->restart;
	like($as_ann->(), qr/must be owner of source/, 'there, it must own the source');
	is(served($q1), $FROM_HOT, 'so far nothing has moved');
	sql($q1, 'ALTER FOREIGN TABLE hot OWNER TO ann');
	is($as_ann->(), 'ok', 'then it may mask');
	is(served($q1), $FROM_COLD, 'and the day moves');
};

done_testing();
