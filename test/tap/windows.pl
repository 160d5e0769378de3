# The worker keeps to run_between, and policies take turns under a time_limit.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main', conf => "timezone = 'UTC'");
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

unlike(server_log($node), qr/ERROR|WARNING|terminated by signal/, 'the log is clean');

done_testing();
