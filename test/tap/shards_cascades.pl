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
$hold = sql($main, q{
	CREATE TABLE claims (item int) PARTITION BY LIST (item);
	CREATE FOREIGN TABLE claims_east PARTITION OF claims DEFAULT SERVER east OPTIONS (table_name 'it''s');
	SELECT retention_hold('claims', 'case', 'item = 5')});
like($pass->(), qr/could change rows of public[.]claims_east, which is under hold $hold/,
	'a table two keys away that is imported and held in mid-pass ends the pass');
is(sql($shard, q{TABLE "it's"}), 5, 'and its row is untouched');

sql($main, "SELECT retention_release($hold); ALTER USER MAPPING FOR postgres SERVER east OPTIONS (SET user 'single')");
sql($shard, 'CREATE ROLE single LOGIN CONNECTION LIMIT 1 IN ROLE pg_read_all_data, pg_write_all_data');
is(sql_error($main, "SELECT retention_apply('orders')"), q{}, 'a pass needs one connection to a shard');
is(sql($shard, 'SELECT count(*) FROM items'), 0, 'without a hold, the cascade takes its course');

my $schemas = 0;

# In a new schema, whose tables are all imported: is a policy on "t" refused while "held" has a hold?
sub is_refused
{
	my ($tables, $archive_set) = @_;
	my $schema = 's' . ++$schemas;

	sql($shard, "CREATE SCHEMA $schema; SET search_path = $schema; $tables; INSERT INTO t (id, at) VALUES (1, '2020-01-01')");
	sql($main, qq{
		CREATE SCHEMA $schema;
		IMPORT FOREIGN SCHEMA $schema LIMIT TO (t, held) FROM SERVER east INTO $schema OPTIONS (import_generated 'false');
		SELECT retention_hold('$schema.held', 'case');
		SELECT retention_add_policy('$schema.t', time_column => 'at', expire_after => '1 day',
			archive_set => nullif('@{[ $archive_set // q{} ]}', ''))});
	my $error = sql_error($main, "SELECT retention_apply('$schema.t')");

	return $error =~ /under hold/ ? 'yes' : $error || 'no';
}

sql($main, "ALTER USER MAPPING FOR postgres SERVER east OPTIONS (SET user 'postgres')");
is( is_refused(q{
	CREATE TABLE a (id int PRIMARY KEY, at date) PARTITION BY RANGE (id);
	CREATE TABLE t PARTITION OF a DEFAULT;
	CREATE TABLE b (id int REFERENCES a ON DELETE CASCADE) PARTITION BY RANGE (id);
	CREATE TABLE held PARTITION OF b DEFAULT}),
	'yes', 'a cascade from one leaf to another');
is( is_refused(q{
	CREATE TABLE t (id int, at date, email text DEFAULT 'A', lower text GENERATED ALWAYS AS (lower(email)) STORED UNIQUE);
	CREATE TABLE held (email text REFERENCES t (lower) ON UPDATE CASCADE)}, 'email = NULL'),
	'yes', 'one from a generated column');

my $since_15 = sql($shard, 'SHOW server_version_num') >= 150_000;

is( is_refused(q{
	CREATE TABLE t (id int, at date, cold int DEFAULT 0, PRIMARY KEY (id, cold)) PARTITION BY LIST (cold);
	CREATE TABLE hot PARTITION OF t FOR VALUES IN (0);
	CREATE TABLE cold PARTITION OF t FOR VALUES IN (1);
	CREATE TABLE held (id int, cold int, FOREIGN KEY (id, cold) REFERENCES t ON DELETE CASCADE)}, 'cold = 1'),
	$since_15 ? 'no' : 'yes', 'one from a row that changes partition, where that counts as a delete');
is( is_refused(qq{
	CREATE TABLE t (tenant int DEFAULT 1, id int, at date, PRIMARY KEY (tenant, id));
	CREATE TABLE b (tenant int UNIQUE, t int, FOREIGN KEY (tenant, t) REFERENCES t ON DELETE SET NULL @{[ $since_15 ? '(t)' : q{} ]});
	CREATE TABLE held (tenant int REFERENCES b (tenant) ON UPDATE CASCADE)}),
	$since_15 ? 'no' : 'yes', 'one through a column that is set to NULL, unless the key spares it');

sql($shard, q{
	CREATE DATABASE wide TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C';
	\c wide
	CREATE TABLE t (id int PRIMARY KEY, at date);
	CREATE TABLE U&"\0436" (id int REFERENCES t ON DELETE CASCADE);
	INSERT INTO t VALUES (1, '2020-01-01')});

my ($host, $port) = ($shard->host, $shard->port);
my $connect = qq{
	CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'wide');
	CREATE USER MAPPING FOR postgres SERVER far OPTIONS (user 'postgres');
	CREATE FOREIGN TABLE t (id int, at date) SERVER far;
	SELECT FROM retention_add_policy('t', time_column => 'at', expire_after => '1 day')};

is( sql($main, qq{
	CREATE DATABASE narrow TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
	\\c narrow
	CREATE EXTENSION retention; CREATE EXTENSION postgres_fdw; $connect;
	SELECT row_count FROM retention_apply('t', dry_run => true)}) =~ s/\s//gr,
	1, 'names on the shard need not fit the local encoding');

sql($shard, q{
	CREATE TABLE sales (id int PRIMARY KEY, tenant text, at date);
	CREATE TABLE invoices (id int REFERENCES sales ON DELETE CASCADE, at date);
	INSERT INTO sales VALUES (1, 'kept', '2020-01-01'), (2, 'other', '2020-01-01'), (3, NULL, '2020-01-01')});
sql($main, q{
	CREATE FOREIGN TABLE sales (id int, tenant text, at date) SERVER east;
	CREATE FOREIGN TABLE invoices (id int, at date) SERVER east;
	SELECT retention_add_policy(t, time_column => 'at', expire_after => '1 day') FROM unnest('{sales,invoices}'::regclass[]) t;
	SELECT retention_add_policy('sales', name => 'tenants', dataset_by => 'tenant', time_column => 'at', expire_after => '1 year');
	SELECT retention_set_override('tenants', '{"tenant": "kept"}', forever => true)});
like(sql_error($main, "SELECT retention_apply('sales')"), qr/public[.]invoices, which has the policy/, 'a cascade cuts no other policy short');
sql($main, "SELECT retention_remove_policy('invoices')");
is(applied("'sales'"), 2, 'without that policy, the pass runs');
is(sql($shard, 'SELECT tenant FROM sales'), 'kept', "and heeds another policy's forever");

sql($shard, q{CREATE TABLE twice (at date); INSERT INTO twice VALUES ('2020-01-01')});
sql($main, q{
	CREATE FOREIGN TABLE twice (at date) SERVER east;
	CREATE FOREIGN TABLE alias (at date) SERVER east OPTIONS (table_name 'twice');
	SELECT retention_add_policy('twice', time_column => 'at', expire_after => '1 day'), retention_hold('alias', 'case')});
like(sql_error($main, "SELECT retention_apply('twice')"),
	qr/same remote rows as public[.]alias, which is under hold/, 'a hold binds a second name for its remote table');

done_testing();
