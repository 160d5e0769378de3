# A cancel or a statement timeout ends a pass, even if it comes together with a lock timeout or a
# pause.

use strict;
use warnings;

use RaceTest;
use RetentionTest;
use Test::More;

my $node = start_races();
my $application = open_session('application');

# Freezes a pass while it waits for a lock, and thaws it once all its timers have run out.
sub coincide
{
	my ($statement_timeout, $meanwhile) = @_;
	my $pass = launch(
		'pass',
		"SET retention.lock_timeout = '2s'; SET statement_timeout = '$statement_timeout'",
		"CALL retention_apply_batched('indexed')");

	# By then it has looked for a deadlock, and holds nothing that other processes need.
	wait_until($node,
		"SELECT count(*) > 0 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '0.1s'");
	my ($pid, $since) = split /[|]/, sql('SELECT pid, waitstart FROM pg_locks WHERE NOT granted');
	kill 'STOP', $pid;
	wait_until($node, "SELECT clock_timestamp() > timestamptz '$since' + interval '2.6s'");
	sql("SELECT $meanwhile FROM (VALUES ($pid)) v (pid)") if $meanwhile;
	kill 'CONT', $pid;
	return finish($pass);
}

load('indexed');
sql('BEGIN; LOCK indexed.events', $application);

like(coincide('0', 'pg_cancel_backend(pid)'), qr/due to user request/, 'a cancel is not lost');
is(last_pass('status'), 'interrupted', 'and the pass shows as interrupted');
like(coincide('2.5s'), qr/due to statement timeout/, 'nor is a statement timeout');

is(coincide('0', q{retention_pause('indexed')}) . last_pass('status'), 'paused', 'nor is a pause');

done_testing();
