# A server whose clock jumps loses nothing, and carries on once the clock is put back.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_shifted_node('main', 0, conf => 'autovacuum = off');

sub shift_days
{
	my ($days) = @_;

	return shift_clock($node, $days * 24 * 3600);
}

sub sql
{
	my ($sql) = @_;

	return run_sql($node, $sql);
}

# Until the schedule has left so many rows in the table.
sub wait_for_rows
{
	my ($table, $count) = @_;

	return wait_until($node, "SELECT count(*) = $count FROM $table");
}

sql(q{ALTER DATABASE postgres SET retention.keep_audit = '1 year'});
add_events($node, 'events', 5, q{run_every => '200 ms'});
add_events($node, 'held', 5, 'manual => true');
sql(q{SELECT retention_hold('held', 'case', until => now() + '10 days');
	CREATE TABLE scratch (); SELECT retention_drop_table_after('scratch', '1 year')});
wait_for_rows('events', 10);

my $STATES = q{SELECT string_agg(state, ' ' ORDER BY policy) FROM retention_health WHERE policy <> 'probe'};
my $ROWS = q{SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM held), to_regclass('scratch')};
my $OLDEST = 'SELECT (SELECT min(started_at) FROM retention_passes), (SELECT min(at) FROM retention_audit)';
my $oldest = sql($OLDEST);

subtest 'ten years ahead' => sub {
	shift_days(3650);
	wait_for_worker($node);
	is(sql($STATES), 'stopped stopped stopped', 'all policies are stopped');
	like(health($node, 'events', 'problem'), qr/the clock is far past/, 'and say why');
	like(($node->psql('postgres', 'CALL retention_apply_batched(due_only => true)'))[2],
		qr/WARNING: .*"events" is stopped/, 'a job hears of it');
	is(sql(q{SELECT string_agg(status, ' ') FROM retention_apply()}), 'stopped stopped', q{'*' is stopped});
	is(sql(q{CALL retention_apply_batched('held'); SELECT status FROM retention_apply('held')}),
		'stopped', 'and so is a pass by name');
	sql(q{SELECT retention_alter_policy('events', batch_rows => 500), retention_pause(), retention_resume()});
	is(sql($STATES), 'stopped stopped stopped', 'no change, and no resume without a name, ends that');
	is(sql($ROWS), '10|15|scratch', 'nothing is lost');
	is(sql($OLDEST), $oldest, 'and no history is pruned');
};

subtest 'put back' => sub {
	shift_days(0);
	sql(q{INSERT INTO events (at) VALUES (now() - interval '9 days')});
	wait_for_rows('events', 10);
	unlike(sql($STATES), qr/stopped/, 'the schedule carries on');
};

subtest 'too little to stop a manual policy' => sub {
	shift_days(100);
	is(sql(q{SELECT status, row_count FROM retention_apply('held'); SELECT in_force FROM retention_holds}),
		"done|0\nt", 'a hold does not end by a clock that other policies doubt');
};

subtest 'resumed by name, and then put back' => sub {
	sql(q{SELECT retention_resume('events')});
	wait_for_rows('events', 0);
	shift_days(0);
	sql(q{INSERT INTO events (at) VALUES (now() - interval '9 days')});
	wait_for_rows('events', 0);
	shift_days(100);
	is(health($node, 'events', 'state'), 'stopped', 'the schedule goes on, and the next jump is noticed');
	shift_days(0);
};

subtest 'a weekly job that dies' => sub {
	sql(q{SELECT retention_pause()});
	add_events($node, 'weekly', 1, 'manual => true');
	for my $day (0, 7, 14)
	{
		shift_days($day);
		sql(q{CALL retention_apply_batched('weekly')});
	}
	shift_days(14 + 20);
	is(health($node, 'weekly', 'state'), 'ok', 'is not behind within three gaps');
	shift_days(14 + 22);
	is(health($node, 'weekly', 'state'), 'behind', 'but after them');
	shift_days(14 + 401);
	is(health($node, 'weekly', 'state'), 'stopped', 'and is stopped after 400 days');
};

done_testing();
