# A pass that is cancelled, terminated or crashed at any batch leaves the audit exact, no orphan and
# no row both moved and present, and later passes finish its work.

use strict;
use warnings;

use RaceTest;
use Test::More;

my $node = start_races();

# Each round commits one batch of each pass and interrupts the next, until nothing is left.
sub interrupt_every_batch
{
	my ($name, $interrupt) = @_;
	my @unfinished = shapes();
	my (%faults, %rounds);

	load($_) for @unfinished;
	while (@unfinished)
	{
		my %passes;

		close_gate(2);
		for my $shape (@unfinished)
		{
			use_shape($shape);
			$passes{$shape} = launch_pass();
		}
		@unfinished = grep { await_blocked($passes{$_}, 'advisory') } @unfinished;
		$interrupt->(@unfinished);
		finish($_) for values %passes;
		open_gate();

		for my $shape (@unfinished)
		{
			use_shape($shape);
			sql("CALL await_exit('$shape')");
			my $found = sql('SELECT soundness()') . ', ' . last_pass('status');

			$faults{$shape} .= "round $rounds{$shape}: $found; "
			  if ++$rounds{$shape} && $found ne 'sound, interrupted';
			die "$shape makes no progress\n" if $rounds{$shape} > 60;
		}
	}
	for my $shape (shapes())
	{
		use_shape($shape);
		is(($faults{$shape} // '') . sql('SELECT old_runs(), soundness()'),
			'|sound', "$shape: $name at each of $rounds{$shape} batches");
	}
}

sub signal
{
	my ($function, @shapes) = @_;

	sql("SELECT $function(pid) FROM pg_stat_activity WHERE application_name = '$_'") for @shapes;
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	reconnect();
}

sql(q{CREATE PROCEDURE public.await_exit(application text) LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM pg_stat_activity WHERE application_name = application) LOOP
			PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
		END LOOP;
	END $$});

my $round = 0;
interrupt_every_batch('cancelled or terminated',
	sub { signal($round++ % 2 ? 'pg_terminate_backend' : 'pg_cancel_backend', @_) });

# Batches may commit asynchronously.  A commit of our own flushes them, and the open batch's WAL too.
interrupt_every_batch('crashed', sub { sql('CREATE TABLE flush (); DROP TABLE flush'); crash() });

load($_) for shapes();
close_gate(4);
my @passes = map { use_shape($_); launch_pass() } shapes();
await_gate($_) for @passes;
crash();
finish($_) for @passes;
for my $shape (shapes())
{
	use_shape($shape);
	is(sql('SELECT soundness()'), 'sound', "$shape: batches that a crash loses take their audit along");
	sql("CALL retention_apply_batched('$shape')");
}
crash();
for my $shape (shapes())
{
	use_shape($shape);
	is(sql('SELECT old_runs(), soundness()') . '|' . last_pass('status'),
		'|sound|done', "$shape: a pass that has returned is durable");
}

# The session goes on after a cancel, and must keep nothing of the pass.
for my $shape (qw(blocks related))
{
	my $session = open_session('survivor');

	load($shape);
	close_gate(2);
	send_sql("SET race.counter = '$shape.batches'; CALL retention_apply_batched('$shape')", $session);
	await_gate($session);
	signal('pg_cancel_backend', 'survivor');
	receive($session);
	is( sql(q{SELECT current_user, current_setting('lock_timeout'), current_setting('synchronous_commit'),
				count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'object'}, $session),
		'postgres|0|on|0',
		"$shape: a cancel leaves the session no lock and no setting");
	open_gate();
	is(sql("SELECT status FROM retention_apply('$shape'); SELECT old_runs(), soundness()"),
		"done\n|sound", "$shape: and another session finishes");
	close_session($session);
}

done_testing();
