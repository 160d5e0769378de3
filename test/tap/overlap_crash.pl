# Each node crashes at each step of a pass that masks first.

use strict;
use warnings;

use OverlapTest;
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $DAYS = 17;
my $hot = start_data_node('hot');
my $cold = start_data_node('cold');
load_days($_, 1, $DAYS) for $hot, $cold;
my $query = start_query_node('query', 'day', $hot, $cold);
add_query_node($hot, $query, 'day');

# While "gate" has a row, the second batch of a day waits.
sql($hot, q{
	CREATE TABLE gate ();
	CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM gate) AND (SELECT count(*) FROM events WHERE day = OLD.day) < 60
		LOOP
			PERFORM pg_sleep(0.005);
		END LOOP;
		RETURN OLD;
	END $$;
	CREATE TRIGGER wait_at_gate BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION wait_at_gate();
	SELECT retention_add_policy('events', partition_by => 'day', expire_after => '0 days',
		batch_rows => 30, mask_first => true)});

my $day = 0;
my $reader;

sub pass_sql
{
	return "CALL retention_apply_batched('events', as_of => date '2020-01-01' + $day)";
}

sub hold_open
{
	my ($sql) = @_;

	$reader = $query->background_psql('postgres');
	$reader->query_safe($sql);
	return;
}

sub let_go
{
	sql($hot, 'DELETE FROM gate') if defined $hot->{_pid};
	$reader->{run}->kill_kill if $reader;
	undef $reader;
	return;
}

sub start_until
{
	my ($node, $condition) = @_;
	my $pass = in_background($hot, pass_sql());

	wait_until($node, $condition);
	return $pass;
}

sub start_until_gate
{
	sql($hot, 'INSERT INTO gate DEFAULT VALUES');
	return start_until($hot, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
}

my $WAITING = q{SELECT count(*) = 1 FROM pg_stat_activity
	WHERE application_name = 'retention' AND wait_event = 'Extension'};

# Each starts a pass and holds it at one step.
my @steps = (
	[   'before the route changes' => sub {
			hold_open('BEGIN; SELECT count(*) FROM events');
			return start_until($query, $WAITING);
		} ],
	[   'before the acknowledgement' => sub {
			hold_open('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
			return start_until($query, 'SELECT count(*) = 1 FROM retention_masks');
		} ],
	[ 'in mid-delete' => \&start_until_gate ],
	[   'while clearing' => sub {
			my $pass = start_until_gate();

			hold_open('BEGIN; LOCK events');
			sql($hot, 'DELETE FROM gate');
			wait_until($hot, q{SELECT state = 'clearing' FROM retention_masks});
			return $pass;
		} ]);

sub check_and_recover
{
	my $right = "$DAYS|100|100";
	my $totals = 'SELECT count(*), min(n), max(n) FROM (SELECT count(*) n FROM events GROUP BY day) d';

	is(sql($query, $totals), $right, 'readers get every row once');
	sql($hot, pass_sql());
	is( sql($hot, q{SELECT count(*), (SELECT sum(row_count) FROM retention_audit) FROM events}),
		($DAYS - $day) * 100 . '|' . $day * 100, 'the next pass finishes, and the audit is exact');
	is(sql($hot, 'TABLE retention_masks') . sql($query, 'TABLE retention_masks'), '', 'no mask is left');
	is(sql($query, $totals), $right, 'readers still get every row once');
	return;
}

for my $node ($query, $cold)
{
	subtest $node->name . ' is down from the start' => sub {
		$day++;
		$node->stop('immediate');
		like(sql_error($hot, pass_sql()),
			qr/query node "query": (connection|could not connect to server "cold")/,
			'the pass fails, and names the node');
		is(sql($hot, 'SELECT count(*) FROM events'), ($DAYS - $day + 1) * 100, 'nothing is deleted');
		$node->start;
		is(sql($hot, 'TABLE retention_masks'), '', 'and nothing is masked');
		check_and_recover();
	};
}

for my $step (@steps)
{
	for my $node ($hot, $query, $cold)
	{
		subtest $node->name . " crashes $step->[0]" => sub {
			$day++;
			my $pass = $step->[1]->();

			$node->stop('immediate');
			let_go();
			note $pass->();
			$node->start;
			let_go();
			check_and_recover();
		};
	}
}

sub crash_hot
{
	my ($pass) = @_;

	$hot->stop('immediate');
	$pass->();
	$hot->start;
	let_go();
	return;
}

subtest 'what is no longer due after a crash is unmasked' => sub {
	$day++;
	crash_hot($steps[1][1]->());
	$day--;
	check_and_recover();
	like(served($query), qr/\b15 hot 100/, 'the day is served by the hot node again');
};

subtest 'a partly purged day stays masked' => sub {
	$day++;
	my $pass = start_until_gate();
	my $unmask = q{CALL retention_unmask('events', 'day', '{2020-01-15}')};

	like(sql_error($hot, $unmask), qr/partly purged/, 'it cannot be unmasked during the pass');
	like(sql_error($hot, "$unmask" =~ s/\)$/, force => true)/r), qr/a pass is purging/, 'even by force');
	like(sql_error($hot, q{SELECT retention_add_query_node('events', 'country', 'query', 'hot')}),
		qr/while a pass/, 'no node can start to route by another column');
	crash_hot($pass);
	like(sql_error($hot, $unmask), qr/partly purged/, 'nor can it be unmasked after a crash');
	check_and_recover();
};

subtest 'a cancelled pass is finished by the next' => sub {
	$day++;
	my $pass = start_until_gate();

	sql($hot, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	like($pass->(), qr/canceling statement/, 'it is cancelled');
	let_go();
	check_and_recover();
};

done_testing();
