# A hold on a shard's rows is read in the time zone in which it was placed.

use strict;
use warnings;

use OverlapTest qw(sql sql_error link_server);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = new_node('east');
$shard->start;
sql($main, 'CREATE EXTENSION postgres_fdw');
link_server($main, $shard);
sql($shard, q{
	CREATE TABLE events (id int, at timestamptz);
	INSERT INTO events VALUES (1, '2020-01-01 23:00+00'), (2, '2020-01-01 01:00+00')});
sql($main, q{
	CREATE FOREIGN TABLE events (id int, at timestamptz) SERVER east;
	SELECT retention_add_policy('events', time_column => 'at', expire_after => '1 year', time_zone => 'UTC');
	SET timezone = 'Asia/Tokyo';
	SELECT retention_hold('events', 'case', $$at >= (date '2020-01-02')::timestamptz$$)});

sql($main, q{CALL retention_apply_batched('events')});
is(sql($shard, 'SELECT id FROM events'), 1, 'the day starts when it does in Tokyo');

sql($shard, q{INSERT INTO events VALUES (3, '2019-01-01 23:00+00')});
sql($main, q{SET timezone = 'Asia/Tokyo'; SELECT retention_hold('events', 'case', $$at::date = '2019-01-02'$$)});
like(sql_error($main, q{SELECT retention_apply('events')}), qr/of hold \d+ cannot be sent/,
	'the shard is not left to read it in its own zone');

done_testing();
