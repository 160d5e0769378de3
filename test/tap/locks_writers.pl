# What the application commits between two batches binds the later ones, under each kind of policy.

use strict;
use warnings;

use RaceTest;
use Test::More;

start_races();

# Runs the statements in mid-pass, and checks which expired runs are left.
sub leaves_runs
{
	my ($statements, $runs, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $printed = mid_pass(@$statements);

	is($printed . sql('SELECT old_runs(), soundness()'), "$runs|sound", $name);
}

for my $shape (shapes())
{
	load($shape, q{only_where => 'padding <> ''mine''', keep_if => 'flag'});
	leaves_runs(
		[
			q{UPDATE events SET at = now() WHERE run = 8;
			  UPDATE events SET flag = true WHERE run = 10;
			  UPDATE events SET padding = 'mine' WHERE run = 12}
		],
		'8 10 12',
		"$shape: rows that are refreshed, or updated into keep_if or out of only_where, stay");

	load($shape);
	leaves_runs([q{SELECT retention_hold('events', 'lawsuit', 'run IN (7, 11)')}],
		'7 11', "$shape: a hold binds the next batch");
	is(last_pass('skipped_count'), 10, "$shape: and its rows are counted");

	load($shape);
	sql(q{SELECT retention_hold('events', 'lawsuit', 'flag')});
	leaves_runs(['UPDATE events SET flag = true WHERE run = 9'],
		'9', "$shape: rows that are updated into a hold stay");

	load($shape);
	sql('CREATE TABLE disputes (run integer)');
	sql(q{SELECT retention_hold('events', 'lawsuit', 'run IN (SELECT d.run FROM disputes d)')});
	leaves_runs(['INSERT INTO disputes VALUES (9)'],
		'9', "$shape: so do those that a hold's subquery comes to name");

	load($shape);
	mid_pass(q{SELECT retention_hold('events', 'lawsuit')});
	is(sql(q{SELECT audited('events') <= 20, soundness()}),
		't|sound', "$shape: a hold on the table ends the pass");

	# The new rows take the places in the heap of those that the pass has planned to remove.
	load($shape);
	mid_pass(
		'DELETE FROM ' . ($shape =~ /related|big|moved/ ? 'notes WHERE event' : 'events WHERE id') . ' BETWEEN 41 AND 60',
		'DELETE FROM events WHERE id BETWEEN 41 AND 60',
		'VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) events',
		'INSERT INTO events (id, run, at) SELECT n, (n + 4) / 5, now() FROM generate_series(41, 60) n');
	is(sql(q{SELECT old_runs(), audited('events')}),
		'9 10 11 12|40', "$shape: rows that are deleted and loaded again stay");

	load($shape);
	mid_pass(q{UPDATE events SET padding = 'touched' WHERE run > 6});
	sql("CALL retention_apply_batched('$shape')");
	is(sql('SELECT old_runs(), soundness()'),
		'|sound', "$shape: rows that are written but stay old go by the next pass, once each");
}

for my $shape (qw(related big_partitions moved))
{
	load($shape);
	leaves_runs([q{SELECT retention_hold('notes', 'lawsuit', 'event BETWEEN 41 AND 45')}],
		'9', "$shape: a hold on a related table binds the next batch");

	load($shape);
	sql(q{SELECT retention_hold('notes', 'lawsuit', 'flag')});
	leaves_runs(['UPDATE notes SET flag = true WHERE event BETWEEN 41 AND 45'],
		'9', "$shape: related rows that are updated into a hold keep their parents");
}

for my $shape (qw(blocks leaves partitions related))
{
	my $links = 'CREATE TABLE links (event integer REFERENCES events ON DELETE %s, flag boolean)';
	my $insert = 'INSERT INTO links SELECT id, true FROM events WHERE run = 9';

	load($shape);
	sql(sprintf($links, 'CASCADE') . q{; SELECT retention_hold('links', 'lawsuit', 'flag')});
	leaves_runs([$insert], '9', "$shape: rows inserted into a hold stop a cascade");

	load($shape);
	sql(sprintf($links, 'SET NULL') . q{; SELECT retention_hold('links', 'lawsuit', 'flag')});
	leaves_runs([$insert], '9', "$shape: and a SET NULL");

	load($shape);
	sql(sprintf($links, 'RESTRICT'));
	leaves_runs([$insert], '9', "$shape: rows that come to be referenced stay, and fail nothing");

	load($shape);
	leaves_runs(
		[ sprintf($links, 'CASCADE') . "; $insert; SELECT retention_hold('links', 'lawsuit')" ],
		'9', "$shape: a foreign key and its hold that are both new bind the next batch");
}

for my $shape (qw(blocks partitions))
{
	my $keep = $shape eq 'blocks' ? 40 : 8;

	load($shape, "keep_last => $keep");
	mid_pass('DELETE FROM events WHERE run > 12');
	is(sql('SELECT count(*) FROM events WHERE run > 4'),
		40, "$shape: once the units that keep_last counted are deleted, no more go");

	load($shape, "keep_last => $keep, only_where => 'NOT flag'");
	mid_pass('UPDATE events SET flag = true WHERE run > 12');
	is(sql('SELECT count(*) FROM events WHERE run BETWEEN 5 AND 12'),
		40, "$shape: nor once they have left only_where");
}

load('partitions');
mid_pass('INSERT INTO events (id, run, at) VALUES (200, 9, now())');
is(sql('SELECT old_runs()'), '9(6)', 'one new row keeps its whole partition');

done_testing();
