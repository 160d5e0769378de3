# A row that is committed into a large partition in mid-purge stops that purge at the next batch.

use strict;
use warnings;

use RaceTest;
use Test::More;

my $ROWS = 600_000;

start_races();

my %writes = (
	'a new pinned row' => 'INSERT INTO events VALUES (0, 1, old(), true, false)',
	'a new fresh row' => 'INSERT INTO events VALUES (0, 1, now(), false, false)',
	'a new held row' => 'INSERT INTO events VALUES (0, 1, old(), false, true)',
	'a row that becomes pinned' => "UPDATE events SET pinned = true WHERE id = $ROWS / 2",
	'a row that becomes fresh' => "UPDATE events SET at = now() WHERE id = $ROWS / 2",
	'a row that becomes held' => "UPDATE events SET disputed = true WHERE id = $ROWS / 2");
my $indexed = 0;

for my $name (sort keys %writes)
{
	my $rows = $ROWS + ($writes{$name} =~ /^INSERT/ ? 1 : 0);

	empty_shape('slices');
	sql(qq{CREATE FUNCTION old() RETURNS timestamptz RETURN now() - interval '1 year';
		   CREATE UNLOGGED TABLE events AS
		   SELECT id, 1 AS run, old() AS at, false AS pinned, false AS disputed FROM generate_series(1, $ROWS) id;
		   SELECT retention_add_policy('events', name => 'slices', partition_by => 'run', time_column => 'at',
									   expire_after => '30 days', keep_if => 'pinned', batch_rows => 10000)});
	sql(q{SELECT retention_hold('events', 'lawsuit', 'disputed')}) if $name =~ /held/;
	sql('CREATE INDEX ON events (run)') if $indexed++ % 2;

	is(mid_pass($writes{$name}), '', "$name: the pass ends without an error");
	like(last_pass('method'), qr/\bbatch\b/, "$name: it went in batches");
	is(sql('SELECT last_value FROM batches'), 2, "$name: no batch takes rows after the write");
	is( sql(qq{SELECT count(*) BETWEEN $rows - 20000 AND $rows - 1, count(*) + audited('events'),
					  count(*) FILTER (WHERE pinned OR disputed OR at > now() - interval '1 day') FROM events}),
		"t|$rows|1",
		"$name: the row and the rest of its partition stay, and the audit is exact");
}

done_testing();
