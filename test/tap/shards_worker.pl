# The worker applies a policy over a shard as the table's owner, and outlasts the shard's downtime.

use strict;
use warnings;

use OverlapTest qw(sql start_shard);
use RetentionTest;
use Test::More;
use WorkerTest;

require_extensions('postgres_fdw');

my $main = start_worker_node('main');
my $east = start_shard($main, 'east');
my $ROWS = 'SELECT min(id), max(id), count(*) FROM events';
my $AUDITED = 'SELECT sum(row_count) FROM retention_audit';

# Rows 1 to 30 have expired.
sql($east, q{
	CREATE ROLE app LOGIN;
	CREATE TABLE events AS SELECT id, 1 AS shard, CASE WHEN id <= 30 THEN '2020-01-01' ELSE now() END AS at
	FROM generate_series(1, 40) id;
	ALTER TABLE events OWNER TO app});

# Only the owner has a user mapping.
run_sql($main, q{
	CREATE ROLE app;
	DROP USER MAPPING FOR postgres SERVER east;
	CREATE USER MAPPING FOR app SERVER east OPTIONS (user 'app', password_required 'false');
	GRANT USAGE ON FOREIGN SERVER east TO app;
	GRANT CREATE ON SCHEMA public TO app;
	SET ROLE app;
	CREATE TABLE events (id int, shard int, at timestamptz) PARTITION BY LIST (shard);
	CREATE TABLE events_here PARTITION OF events FOR VALUES IN (0);
	CREATE FOREIGN TABLE events_east PARTITION OF events FOR VALUES IN (1)
		SERVER east OPTIONS (table_name 'events');
	INSERT INTO events VALUES (101, 0, '2020-01-01'), (102, 0, now())});

$east->stop;
run_sql($main, q{
	SELECT retention_add_policy('events', time_column => 'at', expire_after => '30 days', run_every => '100 ms')});
wait_until($main, q{SELECT state = 'failing' FROM retention_health});
like(health($main, 'events', 'problem'), qr/could not connect to server "east"/,
	'a shard that is down shows in the health view');
is(sql($main, 'SELECT count(*) FROM events_here'), 2, 'and nothing is deleted meanwhile');

$east->start;
wait_until($main, q{SELECT last_success IS NOT NULL FROM retention_health});
is(sql($east, $ROWS), '31|40|10', 'once it is back, the worker purges it');
is(sql($main, 'SELECT id FROM events_here'), 102, 'and the local leaf');
is(sql($main, $AUDITED), 31, 'the audit has the rows of both');

sql($east, q{UPDATE events SET at = '2020-01-01' WHERE id <= 35});
wait_until($main, "SELECT ($AUDITED) > 31");
is(sql($east, $ROWS) . ' ' . sql($main, $AUDITED), '36|40|5 36', 'a later pass sees what changed on the shard');

done_testing();
