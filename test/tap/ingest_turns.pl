# Whom an ingest waits for, and who waits for it.

use strict;
use warnings;

use RaceTest;
use Test::More;

start_races();
use_shape('public');
my $first = open_session('first');

sql(q{CREATE TABLE loads (shop numeric, run integer, price integer);
	  INSERT INTO loads SELECT 9, n, 1 FROM generate_series(1, 1000) n;
	  SELECT retention_add_policy('loads', dataset_by => 'shop', partition_by => 'run', keep_last => 1, rows_per_second => 1)});

sub ingest
{
	my ($shop, $mode) = @_;

	return qq{SELECT run_id FROM retention_ingest('loads', 'SELECT 1 AS price', '$mode', dataset => '{"shop": $shop}')};
}

sql('BEGIN; ' . ingest('1.0', 'append'), $first);
my $twin = launch('twin', ingest('1', 'append'));
await_blocked($twin);
sql('COMMIT', $first);
is(finish($twin), 2, 'ingests of a new dataset take turns, however it is spelt');

sql(ingest(2, 'append'));
sql('BEGIN; ' . ingest(1, 'replace'), $first);
is(finish(launch('other', ingest(2, 'replace'))), 2, 'other datasets are replaced side by side');
is(sql(q{SELECT status FROM retention_apply('loads')}), 'busy', 'while a pass keeps out');
sql('COMMIT', $first);

my $pass = launch('pass', q{CALL retention_apply_batched('loads')});
1 until sql('SELECT count(*) FROM retention_progress WHERE rows_done > 0');
is(finish(launch('other', ingest(2, 'replace'))), 3, 'a slow pass does not hold up a replace');
finish($pass);
like(sql(q{SELECT detail FROM retention_passes WHERE status = 'more'}), qr/gave way to an ingest/, 'it gives way');

done_testing();
