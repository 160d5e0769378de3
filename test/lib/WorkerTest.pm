# What the tests of unattended passes share.

package WorkerTest;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils ();
use RetentionTest;

our @EXPORT =    ## no critic (ProhibitAutomaticExportation)
  qw(start_worker_node run_sql add_events health configure wait_for_purge wait_for_progress
  audit_is_exact server_log wait_for_worker start_shifted_node shift_clock);

my $WORKER_CONF = "retention.naptime = '200ms'\nlog_statement = none\n";

# A node that runs the worker.  Options as for new_node.
sub start_worker_node
{
	my ($name, %options) = @_;

	return start_node($name, %options, preload => 1, conf => $WORKER_CONF . ($options{conf} // q{}));
}

# The same, with a clock that is so many seconds ahead of the real one.
sub start_shifted_node
{
	my ($name, $seconds, %options) = @_;
	my $node = new_node($name, %options, preload => 1, conf => $WORKER_CONF . ($options{conf} // q{}));
	my $library = $node->basedir . '/shifted_clock.so';

	PostgreSQL::Test::Utils::system_or_bail(qw(cc -shared -fPIC test/lib/shifted_clock.c -o), $library);
	shift_clock($node, $seconds);
	{
		local @ENV{qw(LD_PRELOAD CLOCK_SHIFT)} = ($library, $node->basedir . '/shift');
		local $ENV{ASAN_OPTIONS} = ($ENV{ASAN_OPTIONS} // q{}) . ':verify_asan_link_order=0';
		$node->start;
	}
	run_sql($node, 'CREATE EXTENSION retention');
	return $node;
}

# Changes that number, at once for all processes of the node.
sub shift_clock
{
	my ($node, $seconds) = @_;
	my $link = $node->basedir . '/shift';

	symlink $seconds, "$link.new" or croak "cannot make a link: $!";
	rename "$link.new", $link or croak "cannot set the clock: $!";
	return;
}

sub run_sql
{
	my ($node, $sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', "SET client_min_messages = warning; $sql");
}

# A table with that many expired rows and 10 fresh ones, and a policy of the same name.
sub add_events
{
	my ($node, $table, $expired, $options, $database) = @_;

	run_sql($node, qq{
		CREATE TABLE $table (id serial PRIMARY KEY, at timestamptz NOT NULL);
		INSERT INTO $table (at) SELECT now() - interval '9 days' FROM generate_series(1, $expired);
		INSERT INTO $table (at) SELECT now() FROM generate_series(1, 10);
		SELECT retention_add_policy('$table', time_column => 'at', expire_after => '1 day', $options)},
		$database);
	return;
}

sub health
{
	my ($node, $policy, $columns, $database) = @_;

	return run_sql($node, "SELECT $columns FROM retention_health WHERE policy = '$policy'", $database);
}

# Sets each setting and reloads.  An undefined value resets it.
sub configure
{
	my ($node, %settings) = @_;

	for my $name (sort keys %settings)
	{
		my $value = $settings{$name};

		run_sql($node, defined $value ? "ALTER SYSTEM SET $name = '$value'" : "ALTER SYSTEM RESET $name");
	}
	$node->reload;
	return;
}

# Until only the fresh rows of add_events are left, and a pass has ended as "done".
sub wait_for_purge
{
	my ($node, $table, $database) = @_;

	wait_until($node, qq{
		SELECT count(*) = 10 AND EXISTS (SELECT FROM retention_passes WHERE policy = '$table' AND status = 'done')
		FROM $table}, $database);
	return;
}

# Until a running pass has taken rows.  Returns its process id.
sub wait_for_progress
{
	my ($node, $policy, $database) = @_;
	my $pid;

	for (1 .. 20)
	{
		wait_until($node, "SELECT rows_done > 0 FROM retention_progress WHERE policy = '$policy'", $database);
		$pid = run_sql($node, "SELECT pid FROM retention_progress WHERE policy = '$policy'", $database);
		return $pid if $pid;
	}
	croak "no pass of $policy lasted";
}

# Do the rows that are left and the audit add up to what add_events made?  "t" or "f".
sub audit_is_exact
{
	my ($node, $table, $expired, $database) = @_;

	return run_sql($node, qq{
		SELECT (SELECT count(*) FROM $table) + coalesce(sum(row_count), 0) = $expired + 10
		FROM retention_audit WHERE policy = '$table'}, $database);
}

sub server_log
{
	my ($node) = @_;

	return PostgreSQL::Test::Utils::slurp_file($node->logfile);
}

# Until the worker has read the schedule anew and served all that was due before this call.  A test
# that something does not run waits for this.
sub wait_for_worker
{
	my ($node, $database) = @_;

	add_events($node, 'probe', 1, q{run_every => '100 ms'}, $database);
	wait_for_purge($node, 'probe', $database);
	run_sql($node, 'BEGIN ISOLATION LEVEL READ COMMITTED; DROP TABLE probe; COMMIT', $database);
	return;
}

1;
