# Where retention_check offers ALTER SYSTEM as a fix, running it as printed starts the worker.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

require_extensions('pg_stat_statements');

my $node = start_node('main', conf => "retention.naptime = '200ms'");
my $FINDINGS = q{FROM retention_check('events') WHERE problem ~ 'nothing will run'};

# Adds a policy that is due, and runs the fix of its finding.
sub run_fix
{
	my ($options, $problem) = @_;

	run_sql($node, 'DROP TABLE IF EXISTS events');
	add_events($node, 'events', 5, $options);
	like(run_sql($node, "SELECT problem $FINDINGS"), $problem, 'the finding gives the cause, and the step after the fix');

	my $fix = run_sql($node, "SELECT fix $FINDINGS");

	like($fix, qr/\AALTER SYSTEM [^\n]+\z/, 'the fix is one ALTER SYSTEM');
	run_sql($node, $fix);
	return;
}

sub is_fixed
{
	is(run_sql($node, "SELECT problem $FINDINGS"), '', 'the finding is gone');
	wait_until($node, q{SELECT last_success IS NOT NULL FROM retention_health});
	is(run_sql($node, 'SELECT count(*) FROM events'), 10, 'and the worker applies the policy');
	return;
}

my $SOON = q{run_every => '100 ms'};
my $NOT_LOADED = qr/not in shared_preload_libraries.*restart the server/;

subtest 'no library is preloaded' => sub {
	run_fix($SOON, $NOT_LOADED);
	$node->restart;
	is_fixed();
};

subtest 'the worker is turned off' => sub {
	configure($node, 'retention.enabled' => 'off');
	wait_until($node, q{SELECT current_setting('retention.enabled') = 'off'});
	run_fix($SOON, qr/retention[.]enabled is off.*reload the server/);
	$node->reload;
	wait_until($node, q{SELECT current_setting('retention.enabled') = 'on'});
	is_fixed();
};

subtest 'other libraries are preloaded, and the policy runs after writes' => sub {
	run_sql($node, q{ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements, '$libdir/plpgsql'});
	$node->restart;
	run_fix("$SOON, after_write => true", qr/after a write.*$NOT_LOADED/);
	$node->restart;
	is(run_sql($node, 'SHOW shared_preload_libraries'),
		'pg_stat_statements, "$libdir/plpgsql", retention', 'the others stay');
	is_fixed();
};

done_testing();
