# A server whose clock jumps loses nothing, and carries on once the clock is put back.  libfaketime
# shifts the clock of this server alone.

use strict;
use warnings;

use Carp qw(croak);
use PostgreSQL::Test::Utils qw(append_to_file);
use RetentionTest;
use Test::More;
use Time::HiRes qw(usleep);
use WorkerTest;

my ($library) = glob '/usr/lib/*/faketime/libfaketime.so.1';
plan skip_all => 'faketime is not installed' if !$library;

my $node = new_node('main', conf => "retention.naptime = '200ms'\nautovacuum = off");

# Before version 16, workers are forked inside select(), where libfaketime is off, and keep the real
# time.  There a job stands in for the worker.
my $has_worker = $node->pg_version >= 16;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'retention'") if $has_worker;
my $offset = $node->basedir . '/offset';

sub shift_clock
{
	my ($days) = @_;

	append_to_file("$offset.new", "+${days}d\n");
	rename "$offset.new", $offset or die "cannot set the clock: $!\n";
	return;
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
	my $job = $has_worker ? q{} : 'SET client_min_messages = error; CALL retention_apply_batched(due_only => true);';

	for (1 .. 600)
	{
		return if sql("$job SELECT count(*) FROM $table") == $count;
		usleep(100_000);
	}
	croak "$table never had $count rows";
}

shift_clock(0);
{
	local @ENV{qw(LD_PRELOAD FAKETIME_TIMESTAMP_FILE FAKETIME_NO_CACHE DONT_FAKE_MONOTONIC NO_FAKE_STAT)} =
	  ($library, $offset, 1, 1, 1);
	local $ENV{ASAN_OPTIONS} = ($ENV{ASAN_OPTIONS} // q{}) . ':verify_asan_link_order=0';
	$node->start;
}
sql(q{CREATE EXTENSION retention; ALTER DATABASE postgres SET retention.keep_audit = '1 year'});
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
	shift_clock(3650);
	wait_for_worker($node) if $has_worker;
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
	shift_clock(0);
	sql(q{INSERT INTO events (at) VALUES (now() - interval '9 days')});
	wait_for_rows('events', 10);
	unlike(sql($STATES), qr/stopped/, 'the schedule carries on');
};

subtest 'too little to stop a manual policy' => sub {
	shift_clock(100);
	is(sql(q{SELECT status, row_count FROM retention_apply('held'); SELECT in_force FROM retention_holds}),
		"done|0\nt", 'a hold does not end by a clock that other policies doubt');
};

subtest 'resumed by name, and then put back' => sub {
	sql(q{SELECT retention_resume('events')});
	wait_for_rows('events', 0);
	shift_clock(0);
	sql(q{INSERT INTO events (at) VALUES (now() - interval '9 days')});
	wait_for_rows('events', 0);
	shift_clock(100);
	is(health($node, 'events', 'state'), 'stopped', 'the schedule goes on, and the next jump is noticed');
	shift_clock(0);
};

subtest 'a weekly job that dies' => sub {
	sql(q{SELECT retention_pause()});
	add_events($node, 'weekly', 1, 'manual => true');
	for my $day (0, 7, 14)
	{
		shift_clock($day);
		sql(q{CALL retention_apply_batched('weekly')});
	}
	shift_clock(14 + 20);
	is(health($node, 'weekly', 'state'), 'ok', 'is not behind within three gaps');
	shift_clock(14 + 22);
	is(health($node, 'weekly', 'state'), 'behind', 'but after them');
	shift_clock(14 + 401);
	is(health($node, 'weekly', 'state'), 'stopped', 'and is stopped after 400 days');
};

done_testing();
