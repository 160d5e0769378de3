# A pass does not keep its partitions' keys in memory: here they add up to 180 MB.

use strict;
use warnings;

use RaceTest;
use Test::More;

plan skip_all => 'the memory of a process is read from /proc' if !-r '/proc/self/status';

start_races();
empty_shape('wide');
sql(q{CREATE TABLE events AS
	  SELECT n || repeat('x', 60000) COLLATE "C" AS run, now() - interval '1 year' AS at FROM generate_series(1, 3000) n;
	  SELECT retention_add_policy('events', name => 'wide', partition_by => 'run', time_column => 'at', expire_after => '30 days');
	  CREATE FUNCTION megabytes(field text) RETURNS integer
	  RETURN substring(pg_read_file('/proc/self/status') FROM field || ':\s*(\d+)')::integer / 1024});

# The peak of all resident memory, less what the backend shares.
my $peak = finish(
	launch(
		'pass',
		q{CALL retention_apply_batched('wide')},
		q{SELECT megabytes('VmHWM') - megabytes('RssShmem') - megabytes('RssFile')}));

is(last_pass('status, partition_count, row_count'), 'done|3000|3000', 'the pass takes every partition');
like($peak, qr/^\d+$/, 'the peak of its private memory is known');
cmp_ok($peak, '<', 64, 'and is below 64 MB');

done_testing();
