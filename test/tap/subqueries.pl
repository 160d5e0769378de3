# What a rule reads beyond the row is judged on fresh data: children that are committed while a
# batch runs, and functions that are replaced between batches.

use strict;
use warnings;

use RaceTest;
use Test::More;

start_races();

# Stops a batch just before its rows are deleted.
sql(q{CREATE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
	BEGIN PERFORM pg_advisory_xact_lock_shared(0); RETURN NULL; END $$});

my $DISPUTED = 'EXISTS (SELECT FROM disputes WHERE event = events.id)';
my %RULES = (
	hold => "SELECT retention_hold('events', 'case', '$DISPUTED')",
	keep_if => "SELECT retention_alter_policy(current_schema, keep_if => '$DISPUTED')",
	only_where => "SELECT retention_alter_policy(current_schema, only_where => 'NOT $DISPUTED')");

for my $shape (qw(blocks partitions))
{
	for my $rule (sort keys %RULES)
	{
		load($shape);
		sql("CREATE TABLE disputes (event integer REFERENCES events ON DELETE CASCADE);
			 CREATE TRIGGER stall BEFORE DELETE ON events EXECUTE FUNCTION stall(); $RULES{$rule}");
		close_gate(0);
		my $pass = launch_pass();
		await_gate($pass);

		# Which rows come first is the planner's choice, so take one that the batch has locked.
		my $event = sql(q{SELECT min(id) FROM events WHERE xmax <> '0'}) or die 'the batch has locked no row';
		my $writer = launch('writer', "INSERT INTO disputes VALUES ($event)");
		my $waited = await_blocked($writer);
		open_gate();
		finish($pass);
		like(finish($writer), qr/violates foreign key/, "$shape, $rule: a child that comes too late is refused, not lost");
		ok($waited, "$shape, $rule: it waited for the batch");
	}
}

for my $case ([ blocks => "retention_hold('events', 'case', 'matters(id)')" ],
	[ partitions => "retention_alter_policy('partitions', keep_if => 'matters(run)')" ])
{
	my $DEFINE = 'CREATE OR REPLACE FUNCTION matters(integer) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN';

	load($case->[0]);
	sql("$DEFINE \$1 < 0; SELECT $case->[1]");
	mid_pass("$DEFINE \$1 > 0");
	is(sql('SELECT old_runs()'), join(' ', 5 .. 12), "$case->[0]: a function that is replaced in mid-pass counts");
}

sql('CREATE FUNCTION public.chosen(integer) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN $1 > 0');
load('blocks', q{only_where => 'chosen(id)'});
sql('ALTER TABLE events ADD parent integer REFERENCES events; UPDATE events SET parent = id + 30 WHERE id <= 30');
mid_pass(q{SELECT public.retention_hold('events', 'case', 'id = 100')}, 'CREATE FUNCTION other() RETURNS integer RETURN 1');
is(last_pass('row_count, skipped_count'), '60|0', 'due rows that reference each other go, whatever arrives in mid-pass');

done_testing();
