# The worker keeps to run_between, and policies take turns under a time_limit.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use Time::Local qw(timegm);
use WorkerTest;

# Saturday, 30 March 2030.  At 01:00 UTC on the next day, Berlin's clocks go from 02:00 to 03:00.
my $SATURDAY = timegm(0, 0, 0, 30, 2, 2030);
my $node = start_shifted_node('main', $SATURDAY + 12 * 3600 - time);
my $SOON = q{run_every => '100 ms'};
my $SLOW = 'batch_rows => 10, rows_per_second => 100';

# An expression for the window between two offsets from now.
sub window
{
	my ($from, $to) = @_;

	return "to_char(now() + '$from', 'HH24:MI:SS-') || to_char(now() + '$to', 'HH24:MI:SS')";
}

subtest 'the worker' => sub {
	add_events($node, 'backlog', 50000, "$SOON, $SLOW, run_between => " . window('2 hours', '3 hours'));
	wait_for_worker($node);
	is(run_sql($node, q{SELECT count(*) FROM retention_passes WHERE policy = 'backlog'}),
		0, 'starts nothing outside a window');

	# On a slow machine, a short window may close before a worker has started.
	my $closed = q{SELECT count(*) > 0 FROM retention_passes WHERE status = 'more' AND detail ~ 'window .* closed'};
	for my $seconds (2, 10, 60)
	{
		run_sql($node, q{SELECT retention_alter_policy('backlog', run_between => } . window('-1 hour', "$seconds s") . ')');
		wait_until($node, q{SELECT next_run > now() + '1 hour' AND NOT EXISTS (TABLE retention_progress) FROM retention_health});
		last if run_sql($node, $closed) eq 't';
	}
	is(run_sql($node, $closed), 't', 'ends a pass when the window closes');
	is(audit_is_exact($node, 'backlog', 50000), 't', 'with an exact audit');
	run_sql($node, 'DROP TABLE backlog');
};

subtest 'the default for a database' => sub {
	my $later = run_sql($node, 'SELECT ' . window('2 hours', '3 hours'));

	run_sql($node, "ALTER DATABASE postgres SET retention.run_between = '$later'");
	wait_until($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'retention worker'});
	add_events($node, 'confined', 5, $SOON);
	add_events($node, 'free', 5, "$SOON, run_between => '00:00-24:00'");
	wait_for_purge($node, 'free');
	is(run_sql($node, 'SELECT count(*) FROM confined'), 15, 'confines policies without windows of their own');
	run_sql($node, 'DROP TABLE free; ALTER DATABASE postgres RESET retention.run_between');
	wait_for_purge($node, 'confined');
	run_sql($node, 'DROP TABLE confined');
};

subtest 'a time_limit' => sub {
	add_events($node, 'a_large', 50000, $SLOW);
	add_events($node, 'b_small', 30, 'batch_rows => 5');
	for (1 .. 6)
	{
		$node->safe_psql('postgres', q{CALL retention_apply_batched(time_limit => '1 s')});
		last if run_sql($node, 'SELECT count(*) FROM b_small') == 10;
	}
	is(run_sql($node, q{SELECT count(*) FROM retention_passes WHERE policy = 'b_small' AND status = 'done' AND batch_count > 1}),
		1, 'gives a small policy its turn beside a large backlog');
};

# Lets the clock run through this time, in hours from the start of Saturday in UTC.
sub live_through
{
	my ($hours) = @_;
	my $moment = $SATURDAY + $hours * 3600;

	shift_clock($node, $moment - 1 - time);
	wait_until($node, "SELECT now() > to_timestamp($moment)");
	return;
}

subtest 'midnight and daylight saving' => sub {
	my $PASSES = q{FROM retention_passes WHERE policy = 'night'};

	run_sql($node, 'DROP TABLE a_large, b_small');
	add_events($node, 'night', 50000, "$SOON, $SLOW, run_between => 'Sat 23:00-03:30 Europe/Berlin'");
	add_events($node, 'dawn', 5, "$SOON, time_zone => 'Europe/Berlin', run_between => 'Sun 04:00-04:30'");
	live_through(22);
	wait_for_progress($node, 'night');
	for my $case ([ 23, 'midnight' ], [ 25, 'the change of the clocks' ])
	{
		live_through($case->[0]);
		my $rows = run_sql($node, 'SELECT count(*) FROM night');
		wait_until($node, "SELECT count(*) < $rows - 10 FROM night");
		is(run_sql($node, "SELECT status $PASSES"), 'running', "one pass goes on through $case->[1]");
	}
	live_through(25.5);
	wait_until($node, "SELECT bool_and(status <> 'running') $PASSES");
	is(run_sql($node, "SELECT status, detail ~ 'window .* closed', to_char(finished_at, 'HH24:MI') >= '01:30' $PASSES"),
		'more|t|t', 'and ends at 03:30 by the new time');
	is(audit_is_exact($node, 'night', 50000), 't', 'with an exact audit');
	is(health($node, 'night', 'next_run'), '2030-04-06 21:00:00+00', 'the next window is by the new time too');
	is(run_sql($node, 'SELECT count(*) FROM dawn'), 15, 'a later window has not opened');
	live_through(26);
	wait_for_purge($node, 'dawn');
	is(run_sql($node, q{SELECT extract(hour FROM min(started_at)) FROM retention_passes WHERE policy = 'dawn'}),
		2, 'until 04:00 by the new time');
};

unlike(server_log($node), qr/ERROR|WARNING|terminated by signal/, 'the log is clean');

done_testing();
