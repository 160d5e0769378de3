# While the synchronous standby is away, a pass that has dropped a table keeps no reader waiting.

use strict;
use warnings;

use RaceTest;
use RetentionTest;
use Test::More;

my $node = start_races(streaming => 1, conf => "synchronous_standby_names = 'away'\nsynchronous_commit = local");
my $runner = open_session('runner');
my $RUNNER = q{FROM pg_stat_activity WHERE application_name = 'runner'};

sql(q{
	CREATE TABLE events (day date) PARTITION BY RANGE (day);
	CREATE TABLE events_old PARTITION OF events FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
	CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2002-01-01') TO (MAXVALUE);
	INSERT INTO events VALUES ('2001-06-01'), (current_date);
	SELECT retention_add_policy('events', time_column => 'day', expire_after => '1 year');

	CREATE TABLE parent (n integer) PARTITION BY LIST (n);
	CREATE TABLE scratch PARTITION OF parent FOR VALUES IN (1);
	CREATE TABLE kept PARTITION OF parent FOR VALUES IN (2);
	INSERT INTO parent VALUES (1), (2);
	SELECT retention_drop_table_after('scratch', '1 ms')});
sql('SET synchronous_commit = on', $runner);

for my $case ([qw(events events events_old)], [qw(scratch_ttl parent scratch)])
{
	my ($policy, $parent, $dropped) = @{$case};

	send_sql("CALL retention_apply_batched('$policy')", $runner);
	wait_until($node, "SELECT wait_event = 'SyncRep' $RUNNER");
	is(sql("SELECT count(*) FROM pg_locks WHERE relation = '$parent'::regclass"),
		0, "$policy: the pass's last commit waits, with no lock on the table");
	is(sql("SET lock_timeout = '1s'; SELECT count(*), to_regclass('$dropped') FROM $parent"),
		'1|', "$policy: readers go on, and see the drop");
	sql("SELECT pg_cancel_backend(pid) $RUNNER");
	receive($runner);
}

done_testing();
