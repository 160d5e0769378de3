# Changes of schema and of policy between two batches, under each kind of policy.

use strict;
use warnings;

use RaceTest;
use Test::More;

start_races();
sql('CREATE ROLE heir');

my $NO_THIRD_BATCH = q{SELECT audited('events') <= 20, last_value, soundness() FROM batches};

for my $shape (qw(blocks indexed leaves ranked big_partitions moved archived))
{
	# A rewrite moves the rows that are left behind the place that the pass has reached.
	load($shape);
	is( mid_pass('VACUUM FULL events') . sql('SELECT old_runs(), soundness()') . last_pass('status'),
		'|sounddone',
		"$shape: VACUUM FULL makes the pass miss nothing");

	load($shape);
	is( mid_pass('ALTER TABLE events RENAME TO renamed')
		  . sql(q{SELECT count(*) FROM renamed WHERE run <= 12 AND NOT archived}),
		'0',
		"$shape: the pass follows a renamed table");

	load($shape);
	like(mid_pass('ALTER TABLE events RENAME TO renamed; CREATE TABLE events AS TABLE renamed'),
		qr/has taken the name/, "$shape: a swap ends the pass");
	is(sql('SELECT count(*) FROM (TABLE events EXCEPT TABLE renamed) lost'), 0, "$shape: before another batch");

	load($shape);
	sql(q{ALTER TABLE events ADD born timestamptz DEFAULT '2000-01-01'});
	sql(q{ALTER TABLE old_events ADD born timestamptz, ADD seen timestamptz}) if $shape eq 'moved';
	is( mid_pass('ALTER TABLE events RENAME at TO seen; ALTER TABLE events RENAME born TO at')
		  . sql('SELECT old_runs(), soundness()'),
		'|sound',
		"$shape: and a renamed column, whose name another takes");

	load($shape);
	like(
		mid_pass(q{ALTER TABLE events DROP at, ADD at timestamptz DEFAULT '2000-01-01'}),
		qr/ERROR/, "$shape: a time column that is dropped and added again fails the pass");
	is(sql($NO_THIRD_BATCH), 't|2|sound', "$shape: before another batch");

	load($shape);
	is(mid_pass("SELECT retention_pause('$shape')") . sql($NO_THIRD_BATCH) . '|' . last_pass('status'),
		't|2|sound|paused', "$shape: a pause stops the pass");

	load($shape);
	is(mid_pass('ALTER TABLE events OWNER TO heir') . sql($NO_THIRD_BATCH) . '|' . last_pass('status'),
		't|2|sound|paused', "$shape: so does a change of owner");

	load($shape);
	is( mid_pass("SELECT retention_alter_policy('$shape', expire_after => '10 years')")
		  . sql($NO_THIRD_BATCH),
		't|2|sound',
		"$shape: a longer period binds the next batch");

	load($shape);
	is(mid_pass("SELECT retention_remove_policy('$shape')") . sql(q{SELECT last_value FROM batches}),
		'2', "$shape: removing the policy stops the pass");
	isnt(last_pass('status'), 'running', "$shape: and ends its record");

	load($shape);
	mid_pass(
		q{TRUNCATE events CASCADE;
		  INSERT INTO events (id, run, at) SELECT n, (n + 4) / 5, now() FROM generate_series(1, 100) n});
	is(sql('SELECT count(*) FROM events WHERE NOT archived'),
		100, "$shape: a table that is truncated and loaded again keeps its new rows");

	load($shape);
	is( mid_pass('DROP TABLE events CASCADE') . sql(q{SELECT audited('events') BETWEEN 1 AND 20}),
		't', "$shape: a dropped table ends the pass, and its audit stays");
}

for my $shape (qw(blocks partitions))
{
	load($shape, q{dataset_by => 'flag'});
	mid_pass(qq{SELECT retention_set_override('$shape', '{"flag": false}', forever => true)});
	is(sql($NO_THIRD_BATCH), 't|2|sound', "$shape: a new override binds the next batch");

	load($shape);
	sql('CREATE TABLE tags AS SELECT id FROM events');
	mid_pass("SELECT retention_add_related('$shape', 'tags', join_on => 'id')");
	is(sql('SELECT count(*) FROM tags WHERE id BETWEEN 21 AND 60 AND id NOT IN (SELECT id FROM events)'),
		0, "$shape: so does a new related table");
}

load('leaves');
mid_pass('ALTER TABLE events DETACH PARTITION events_3');
is(sql('SELECT count(*) FROM events_3'), 55, 'a leaf that is detached in mid-pass keeps its rows');

load('leaves');
is(mid_pass('DROP TABLE events_2') . sql('SELECT old_runs()'),
	'', 'a leaf that is dropped in mid-pass fails nothing');

load('leaves');
is(mid_pass('VACUUM FULL events_1') . sql('SELECT old_runs(), soundness()'),
	'|sound', 'nor does one that is rewritten');

load('leaves');
mid_pass(q{SELECT retention_hold('events_2', 'lawsuit')});
is(sql('SELECT old_runs(), soundness()'), '7 8 9|sound', 'a hold on a leaf binds the next batch');

load('blocks');
sql('CREATE TABLE heirs () INHERITS (events); INSERT INTO heirs SELECT * FROM events');
mid_pass('ALTER TABLE heirs NO INHERIT events');
is(sql('SELECT count(*) FROM heirs WHERE run > 4'),
	80, 'a child that stops inheriting in mid-pass keeps its rows');

load('moved');
like(mid_pass('DROP TABLE old_events'), qr/ERROR/, 'a move whose target is dropped fails');
is(sql(q{SELECT count(*) + audited('events'), audited('events') <= 20 FROM events}),
	'100|t', 'and does not turn into a purge');

load('related');
like(mid_pass('DROP EXTENSION retention CASCADE'), qr/ERROR/, 'DROP EXTENSION succeeds, and fails the pass');
is(sql('SELECT count(*) >= 80 FROM events'), 't', 'before another batch');

done_testing();
