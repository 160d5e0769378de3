# What the tests of races and crashes share: the same data under each kind of policy, and a way to
# stop a pass at a given batch.  The SQL side is races.sql.
#
#   start_races();
#   load('related');
#   mid_pass('UPDATE events SET at = now() WHERE run = 11');
#   is(sql('SELECT old_runs()'), '11');

package RaceTest;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run ();
use RetentionTest;
use Time::HiRes qw(usleep);

our @EXPORT =    ## no critic (ProhibitAutomaticExportation)
  qw(start_races reconnect load empty_shape use_shape shapes sql open_session close_session send_sql receive launch finish
  launch_pass close_gate await_gate open_gate await_blocked mid_pass last_pass);

my ($node, $session, $shape);
my $SECONDS = $PostgreSQL::Test::Utils::timeout_default;
my $END = 'end-of-output';

# The kinds of policy that load() knows.  Between them they take each path through the engine.
sub shapes
{
	return qw(blocks indexed leaves triggered ranked partitions related big_partitions moved archived);
}

# Options as for start_node.
sub start_races
{
	my (%options) = @_;

	$node = start_node('main', %options,
		conf => "autovacuum = off\nlog_statement = none\n" . ($options{conf} // ''));
	$node->safe_psql('postgres', '\i test/lib/races.sql');
	reconnect();
	return $node;
}

sub start_psql
{
	my ($name, @arguments) = @_;
	my $job = { name => $name, input => '', output => '', timer => IPC::Run::timeout($SECONDS) };

	$job->{run} = IPC::Run::start(
		[ qw(psql -XAtq -d), $node->connstr('postgres') . " application_name=$name", @arguments ],
		'<', \$job->{input}, '>&', \$job->{output}, $job->{timer});
	return $job;
}

# A session that stays open, for sql().  The server's own background_psql logs too much for polling.
sub open_session
{
	my ($name) = @_;
	my $opened = start_psql($name);

	sql('SET client_min_messages = warning; SET search_path = ' . ($shape // 'public') . ', public', $opened);
	return $opened;
}

sub close_session
{
	my ($opened) = @_;

	$opened->{input} .= "\\q\n";
	finish($opened);
	return;
}

# After a crash.
sub reconnect
{
	close_session($session) if defined $session;
	$session = open_session('test');
	return;
}

# Starts statements in an open session.
sub send_sql
{
	my ($sql, $target) = @_;

	$target->{timer}->start($SECONDS);
	$target->{input} .= "$sql;\n\\echo $END\n";
	$target->{run}->pump_nb while length $target->{input};
	return;
}

# Waits for them, and gives all that they printed.
sub receive
{
	my ($target) = @_;

	$target->{run}->pump until $target->{output} =~ /$END\n/;
	my $output = $target->{output} =~ s/\n?$END\n//r;
	$target->{output} = '';
	return $output;
}

# Runs statements, by default in the test's own session, and dies if one fails.
sub sql
{
	my ($sql, $target) = @_;

	send_sql($sql, $target // $session);
	my $output = receive($target // $session);
	croak "$sql: $output" if $output =~ /^(ERROR|FATAL):/m;
	return $output;
}

# From here on, statements run in the schema of this shape.
sub use_shape
{
	($shape) = @_;
	sql("SET search_path = $shape, public");
	return;
}

# Makes the shape's schema afresh.  "options" are more arguments for retention_add_policy.
sub load
{
	my ($name, $options) = @_;

	use_shape($name);
	sql("CALL load('$name', \$\$" . ($options // '') . '$$)');
	return;
}

# Makes a schema afresh, for tables and a policy of the test's own.  The policy must have its name.
sub empty_shape
{
	my ($name) = @_;

	use_shape($name);
	sql("DROP SCHEMA IF EXISTS $name CASCADE; CREATE SCHEMA $name; CREATE SEQUENCE batches;"
		  . 'CREATE TABLE start AS SELECT coalesce(max(pass_id), 0) AS pass_id FROM _retention.audit');
	return;
}

# Starts statements in a session of their own, which pg_stat_activity shows under "name".
sub launch
{
	my ($name, @statements) = @_;

	return start_psql($name, qw(-v ON_ERROR_STOP=1),
		map { ('-c', $_) } "SET search_path = $shape, public; SET client_min_messages = warning", @statements);
}

# Waits for a job to end, and gives all that it printed.
sub finish
{
	my ($job) = @_;

	$job->{timer}->start($SECONDS);
	$job->{run}->finish;
	chomp $job->{output};
	return $job->{output};
}

# A batched pass that heeds the gate, and waits for a table that DDL has locked.
sub launch_pass
{
	my (@statements) = @_;

	sql("SELECT setval('batches', 1, false)");
	return launch(
		$shape,
		"SET race.counter = '$shape.batches'; SET retention.lock_timeout = '100s'",
		@statements ? @statements : "CALL retention_apply_batched('$shape')");
}

# True once the job waits for a lock of this type, or of any; false if it ends first.
sub await_blocked
{
	my ($job, $type) = @_;
	my $query = "SELECT waits('$job->{name}', '" . ($type // '%') . "')";

	while ($job->{run}->pumpable && $job->{output} !~ /$END/)
	{
		return 1 if sql($query) eq 't';
		$job->{run}->pump_nb;
		usleep(2000);
	}
	return 0;
}

# Passes will stop when this batch has done its work, just before it commits.
sub close_gate
{
	my ($batch) = @_;

	sql("SELECT pg_advisory_lock($batch)");
	return;
}

sub await_gate
{
	my ($pass) = @_;

	await_blocked($pass, 'advisory') or croak 'the pass ended before the gate: ' . finish($pass);
	return;
}

sub open_gate
{
	sql('SELECT pg_advisory_unlock_all()');
	return;
}

# Runs a pass, and the statements between its second batch and its third: they either end while the
# second is open, or queue for a lock that it holds.  Gives what the pass printed.
sub mid_pass
{
	my (@statements) = @_;

	close_gate(2);
	my $pass = launch_pass();
	await_gate($pass);
	my $writer = launch('writer', @statements);
	await_blocked($writer);
	open_gate();

	my $written = finish($writer);
	croak "@statements: $written" if $written =~ /ERROR/;
	return finish($pass);
}

# Columns of the latest row of retention_passes.
sub last_pass
{
	my ($columns) = @_;

	return sql(
		"SELECT $columns FROM retention_passes WHERE policy = '$shape' ORDER BY pass_id DESC LIMIT 1"
	);
}

1;
