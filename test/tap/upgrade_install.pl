# The extension works from a schema other than public, and DROP EXTENSION leaves nothing behind.

use strict;
use warnings;

use FilledDatabase;
use RetentionTest;
use Test::More;

my $node = new_node('main');
$node->start;

my $OBJECTS = join ';',
  map { "SELECT pg_describe_object(tableoid, oid, 0) FROM pg_$_ ORDER BY 1" }
  qw(namespace class type proc cast operator event_trigger trigger rewrite constraint);
my $DEPENDENCIES = 'SELECT count(*) FROM pg_depend; SELECT count(*) FROM pg_description';

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sql(q{CREATE SCHEMA "Other Place"; GRANT USAGE ON SCHEMA "Other Place" TO PUBLIC; DROP SCHEMA public;
	  ALTER DATABASE postgres SET search_path = "Other Place"});
my $empty = sql("$OBJECTS; $DEPENDENCIES");

sql('CREATE EXTENSION retention SCHEMA "Other Place"');
fill($node, 'postgres');

my ($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '-d', $node->connstr('postgres') ]);
sql('CREATE DATABASE restored; ALTER DATABASE restored SET search_path = "Other Place"');
$node->safe_psql('restored', $dump);
is( stored_state($node, 'restored', 'paused', 'definition'),
	stored_state($node, 'postgres', 'paused', 'definition'),
	'a dump restores into the same schema');

sql(q{SET search_path = ''; CALL "Other Place".retention_apply_batched()});
is(user_rows($node, 'postgres'), $PURGED_ROWS, 'policies apply with the extension off the search path');

for my $view (split /\n/,
	sql(q{SELECT oid::regclass FROM pg_class WHERE relkind = 'v' AND relname LIKE 'retention\_%'}))
{
	is($node->psql('postgres', qq{SET search_path = ''; TABLE "Other Place".$view}), 0, "$view can be read");
}

my $definition = sql(q{SELECT definition FROM retention_policies WHERE policy = 'orders'});
sql(qq{SELECT retention_remove_policy('orders'); SET search_path = "Shop";\n$definition});
is(sql(q{SELECT count(*) FROM retention_related WHERE policy = 'orders'}), 1, 'a definition names that schema');

is( sql(q{SET search_path = "Shop"; CREATE TABLE clock AS SELECT date '2020-01-01' AS at;
		SELECT FROM "Other Place".retention_add_policy('clock', name => 'clock', time_column => 'at',
			expire_after => '1 day', only_where => 'at < retention_as_of()');
		SELECT row_count FROM "Other Place".retention_apply('clock')}),
	1,
	'expressions find retention_as_of()');

# Whatever puts an object on a user's table must take it along.
sql(q{CREATE TABLE "Shop".logs_4 PARTITION OF "Shop".logs DEFAULT});
sql('DROP EXTENSION retention');
is(sql('SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal'), 0, 'DROP EXTENSION needs no CASCADE and leaves no trigger');
is(sql('SELECT count(*) FROM "Shop".orders'), 58, 'the users\' tables stay');
sql('SET client_min_messages = warning; DROP SCHEMA "Shop" CASCADE');
is(sql("$OBJECTS; $DEPENDENCIES"), $empty, 'and nothing else');

is( sql(q{SET client_min_messages = warning; CREATE TABLE t (at date);}
		  . q{CREATE EXTENSION retention; INSERT INTO t VALUES ('2020-01-01');
			SELECT FROM retention_add_policy('t', time_column => 'at', expire_after => '1 day');
			SELECT row_count FROM retention_apply(); DROP EXTENSION retention;} x 2),
	"1\n1",
	'one session can drop the extension and create it again');

done_testing();
