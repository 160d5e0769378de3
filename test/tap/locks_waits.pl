# The pass is the one that yields: to locked rows, leaves and tables, to deadlocks and to other passes.

use strict;
use warnings;

use RaceTest;
use Test::More;

start_races(conf => "retention.lock_timeout = '20ms'\ndeadlock_timeout = '50ms'");

my $application = open_session('application');

# Applies the policy in both ways while the application has these locks, and again without them.
sub yields_to
{
	my ($shape, $locks, $runs, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql("BEGIN; SET LOCAL search_path = $shape; $locks", $application);
	my $atomic = sql("BEGIN; SELECT status FROM retention_apply('$shape'); ROLLBACK");
	sql("CALL retention_apply_batched('$shape')");
	sql('ROLLBACK', $application);
	is(join('|', $atomic, last_pass('status'), sql('SELECT old_runs(), soundness()')),
		"more|more|$runs|sound", "$shape: $name");

	my $skipped = last_pass('skipped_count, detail');
	is(sql("SELECT status FROM retention_apply('$shape'); SELECT old_runs(), soundness()"),
		"done\n|sound", "$shape: and the next pass finishes");
	return $skipped;
}

my $ALL = join ' ', 1 .. 12;

for my $shape (shapes())
{
	my $whole = $shape =~ /partitions/;

	load($shape);
	like(
		yields_to(
			$shape, 'SELECT FROM events WHERE id = 13 FOR SHARE; UPDATE events SET flag = true WHERE id = 48',
			$whole ? '3 10' : '3(1) 10(1)', 'locked rows are skipped'),
		$whole ? qr/^10\|.*locked/ : qr/^2\|.*locked/,
		"$shape: they were counted");

	load($shape);
	yields_to($shape, 'LOCK events IN SHARE MODE', $ALL, 'a table that allows no writes is skipped');

	load($shape);
	yields_to($shape, 'LOCK events', $ALL, 'so is one that allows no reads');

	load($shape);
	close_gate(2);
	my $pass = launch_pass();
	await_gate($pass);
	is(sql("SELECT status, row_count FROM retention_apply('$shape')"),
		'busy|0', "$shape: a second pass is busy");
	sql("CALL retention_apply_batched('$shape')");
	is(sql("SELECT status FROM retention_apply('$shape', dry_run => true)"),
		'done', "$shape: a dry run is not");
	open_gate();
	is(finish($pass) . sql('SELECT old_runs(), soundness()'), '|sound', "$shape: the first finishes");
}

for my $lock ('LOCK events_2', 'LOCK events_2 IN SHARE MODE')
{
	load('leaves');
	yields_to('leaves', $lock, '7 8 9', "after $lock, the other leaves are purged");

	load('leaves');
	sql(q{SELECT retention_hold('events', 'lawsuit', 'flag');
		  CREATE TRIGGER watch BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION let_through()});
	yields_to('leaves', $lock, '7 8 9', "after $lock, also under a hold and a trigger");
}

for my $shape (qw(related big_partitions moved))
{
	load($shape);
	yields_to($shape, 'SELECT FROM notes WHERE event BETWEEN 41 AND 45 FOR UPDATE',
		'9', 'a locked related row keeps its parent');

	load($shape);
	yields_to($shape, 'INSERT INTO notes SELECT id FROM events WHERE run = 9',
		'9', 'so does one that is being inserted');

	load($shape);
	yields_to($shape, 'LOCK notes', $ALL, 'a locked related table keeps all');
}

load('blocks', 'stop_above_percent => 1');
sql(q{SELECT retention_apply('blocks')});
sql('BEGIN; LOCK blocks.events', $application);
sql(q{CALL retention_apply_batched('blocks')});
sql('ROLLBACK', $application);
is(sql(q{SELECT state, overdue_seconds > 0 FROM retention_health WHERE policy = 'blocks'}),
	'stopped|t', 'a pass that only gives way hides no trouble');

for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	load('blocks');
	sql(q{SELECT retention_apply('blocks')});
	sql("BEGIN ISOLATION LEVEL $level; SELECT 1", $application);
	sql(q{SELECT retention_apply('blocks'), retention_pause('blocks')});
	sql('ALTER TABLE blocks.events RENAME at TO day; DROP TABLE blocks.events; COMMIT', $application);
	is(sql(q{SELECT count(*) FROM retention_policies WHERE policy = 'blocks'}), 0, "$level: a pass fails no DDL");
}

load('moved');
yields_to('moved', 'LOCK old_notes', $ALL, 'so does a locked target');

load('blocks');
sql('CREATE TABLE links (event integer REFERENCES events ON DELETE CASCADE);
	 INSERT INTO links SELECT id FROM events');
yields_to('blocks', 'SELECT FROM links WHERE event BETWEEN 41 AND 45 FOR UPDATE',
	'9', 'a locked row that a cascade would reach keeps its parent');

load('blocks');
sql('CREATE TABLE disputes (run integer)');
sql(q{SELECT retention_hold('events', 'lawsuit', 'run IN (SELECT d.run FROM disputes d)')});
yields_to('blocks', 'LOCK disputes', $ALL, 'a hold whose subquery cannot be read keeps all');

load('blocks');
yields_to('blocks', q{SELECT public.retention_hold('events', 'lawsuit')},
	$ALL, 'so does a hold that is being placed');

load('leaves');
sql(q{SELECT retention_add_policy('events_3', name => 'leaf', time_column => 'at', expire_after => '30 days')});
close_gate(1);
my $pass = launch_pass();
await_gate($pass);
is(sql(q{SELECT status FROM retention_apply('leaf')}), 'busy', 'a pass on a leaf yields to one on its parent');
open_gate();
finish($pass);

# The application holds a late row and then wants an early one.  Were a batch to wait for the late
# row while it holds the early one, the deadlock would be the application's to find.
for my $shape (qw(blocks indexed triggered partitions related))
{
	load($shape);
	sql("SELECT retention_alter_policy('$shape', batch_rows => 1000)");
	sql(
		"BEGIN; SET LOCAL search_path = $shape; UPDATE events SET flag = true WHERE id = 60", $application);
	$pass = launch('pass', q{SET retention.lock_timeout = '300ms'; SET deadlock_timeout = '100s'},
		"CALL retention_apply_batched('$shape')");
	await_blocked($pass);
	send_sql('UPDATE events SET flag = true WHERE id = 1; COMMIT', $application);
	is(receive($application) . finish($pass) . sql('SELECT soundness()'),
		'sound', "$shape: the application is not the victim of a deadlock");
}

# A migration builds an index, and then alters the table.  Were the pass to hold a weak lock while it
# queues for a stronger one, the server would at once fail the migration's request as a deadlock.
for my $case ([qw(blocks events)], [qw(related notes)], [qw(leaves events_2)])
{
	my ($shape, $table) = @$case;

	for my $apply ('CALL retention_apply_batched', 'SELECT FROM retention_apply')
	{
		load($shape, $shape eq 'leaves' ? q{partition_by => 'run'} : '');
		sql("BEGIN; LOCK $shape.$table IN SHARE MODE", $application);
		$pass = launch('pass', q{SET retention.lock_timeout = '300ms'}, "$apply('$shape')");
		await_blocked($pass);
		send_sql("LOCK $shape.$table; COMMIT", $application);
		is(receive($application) . finish($pass) . sql('SELECT soundness()'),
			'sound', "$apply: nor is a migration that strengthens its lock on $table");
	}
}

# Each of these keeps the policy's own records locked until it ends.
for my $change (q{SELECT public.retention_remove_policy('blocks')}, 'DROP TABLE blocks.events')
{
	load('blocks');
	sql(q{SELECT retention_apply('blocks', row_limit => 1)});
	sql("BEGIN; $change", $application);
	is( finish(
			launch(
				'pass', q{SET statement_timeout = '20s'},
				q{CALL retention_apply_batched('blocks', row_limit => 1)},
				q{SELECT FROM retention_apply('blocks')})),
		'',
		"a pass does not wait for the commit of $change");
	sql('ROLLBACK', $application);
}

done_testing();
