# A foreign key on a shard takes no row that is held here, or that the policy keeps.

use strict;
use warnings;

use OverlapTest qw(sql sql_error start_shard in_background);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = start_shard($main, 'east');

sql($shard, q{
	CREATE TABLE posts (id int PRIMARY KEY, at date, parent int CONSTRAINT reply REFERENCES posts ON DELETE CASCADE);
	INSERT INTO posts VALUES (1, '2020-01-01', NULL), (2, '2999-01-01', 1);

	CREATE SCHEMA "Shop";
	CREATE TABLE "Shop".orders (id int PRIMARY KEY, at date, "Code" text, note text, UNIQUE (id, "Code")) PARTITION BY RANGE (id);
	CREATE TABLE orders_low PARTITION OF "Shop".orders DEFAULT;
	CREATE TABLE items (id int PRIMARY KEY, "order" int REFERENCES "Shop".orders ON DELETE CASCADE);
	CREATE TABLE "it's" (item int REFERENCES items ON DELETE SET NULL) PARTITION BY LIST (item);
	CREATE TABLE claims_rest PARTITION OF "it's" DEFAULT;
	CREATE TABLE labels (id int, code text, FOREIGN KEY (id, code) REFERENCES "Shop".orders (id, "Code") ON UPDATE CASCADE);
	INSERT INTO "Shop".orders SELECT n, date '2020-01-01' + n, 'secret', 'secret' FROM generate_series(1, 5) n;
	INSERT INTO items SELECT n, n FROM generate_series(1, 5) n;
	INSERT INTO "it's" VALUES (5);
	INSERT INTO labels VALUES (1, 'secret')});
sql($main, q{
	CREATE FOREIGN TABLE posts (id int, at date, parent int) SERVER east;
	CREATE FOREIGN TABLE orders (id int, at date, code text OPTIONS (column_name 'Code'), note text)
		SERVER east OPTIONS (schema_name 'Shop');
	CREATE FOREIGN TABLE labels (id int, code text) SERVER east;
	CREATE TABLE claims (item int) PARTITION BY LIST (item);
	CREATE FOREIGN TABLE claims_east PARTITION OF claims DEFAULT SERVER east OPTIONS (table_name 'it''s');
	SELECT retention_add_policy(t, time_column => 'at', expire_after => '1 day') FROM unnest('{posts,orders}'::regclass[]) t;
	SELECT retention_add_policy('orders', name => c, time_column => 'at', expire_after => '1 day', archive_set => c || ' = NULL')
	FROM unnest('{code,note}'::text[]) c});

sub applied
{
	my ($arguments) = @_;

	return sql($main, "SELECT row_count FROM retention_apply($arguments)");
}

for my $call ("SELECT retention_apply('posts', dry_run => true)", "CALL retention_apply_batched('posts')")
{
	like(sql_error($main, $call), qr/"reply" on server "east" could delete rows of public[.]posts/, "refused: $call");
}
is(sql($shard, 'SELECT count(*) FROM posts'), 2, 'the fresh reply stays');
is(sql($main, "SELECT state FROM retention_health WHERE policy = 'posts'"), 'failing', 'and the policy shows as failing');
sql($shard, 'ALTER TABLE posts DROP CONSTRAINT reply, ADD FOREIGN KEY (parent) REFERENCES posts ON DELETE SET NULL');
is(applied("'posts'"), 1, 'a key that only changes rows is no obstacle');

my $hold = sql($main, "SELECT retention_hold('labels', 'case')");

like(sql_error($main, "SELECT retention_apply('code')"), qr/could change rows of public[.]labels, which is under hold $hold/,
	'an archive does not cascade into a held table');
is(applied("'note'"), 5, 'but may set other columns');
sql($main, "SELECT retention_release($hold)");
is(applied("'code'"), 5, 'and those too, once the hold is released');

sql($main, "SELECT retention_alter_policy('orders', rows_per_second => 1)");

my $pass = in_background($main, "CALL retention_apply_batched('orders')");

$shard->poll_query_until('postgres', 'SELECT count(*) < 5 FROM items') or BAIL_OUT('the pass took no row');
$hold = sql($main, "SELECT retention_hold('claims', 'case', 'item = 5')");
like($pass->(), qr/could change rows of public[.]claims_east, which is under hold $hold/,
	'a hold that is placed two keys away, in mid-pass, ends the pass');
is(sql($shard, q{TABLE "it's"}), 5, 'and its row is untouched');

sql($main, "SELECT retention_release($hold); ALTER USER MAPPING FOR postgres SERVER east OPTIONS (SET user 'single')");
sql($shard, 'CREATE ROLE single LOGIN CONNECTION LIMIT 1 IN ROLE pg_read_all_data, pg_write_all_data');
like(sql_error($main, "SELECT retention_apply('orders')"), qr/foreign keys on server "east": .*too many connections/,
	'keys that cannot be read fail the pass');
sql($shard, 'ALTER ROLE single CONNECTION LIMIT -1');
applied("'orders'");
is(sql($shard, 'SELECT count(*) FROM items'), 0, 'without a hold, the cascade takes its course');

done_testing();
