# A subscriber gets the purge's deletes, but not the publisher's policies, holds or audit.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $publisher = start_node('publisher', streaming => 'logical', preload => 1, conf => "retention.naptime = '100ms'");
my $subscriber = start_node('subscriber', conf => 'max_sync_workers_per_subscription = 4');
my $POLICY = q{SELECT retention_add_policy('events', time_column => 'day', expire_after => '%s')};

$_->safe_psql('postgres', 'CREATE TABLE events (id integer PRIMARY KEY, day date)') for $publisher, $subscriber;
$publisher->safe_psql(
	'postgres', q{INSERT INTO events VALUES (1, '2020-01-01'), (2, '2020-01-01');
	CREATE PUBLICATION everything FOR ALL TABLES;} . sprintf $POLICY, '1 day');
$subscriber->safe_psql('postgres', sprintf $POLICY, '100 years');
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION copy CONNECTION \$\$@{[ $publisher->connstr('postgres') ]}\$\$ PUBLICATION everything WITH (binary)");
wait_until($subscriber, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});

$publisher->safe_psql(
	'postgres', q{SELECT retention_hold('events', 'case', 'id = 2'); CALL retention_apply_batched('events');
	SELECT retention_remove_policy('events'); INSERT INTO events VALUES (3, NULL)});
wait_until($subscriber, 'SELECT count(*) > 0 FROM events WHERE id = 3');

is($subscriber->safe_psql('postgres', 'SELECT array_agg(id ORDER BY id) FROM events'), '{2,3}', 'the purge is replicated');
is( $subscriber->safe_psql(
		'postgres', q{SELECT expire_after, (SELECT count(*) FROM retention_holds), (SELECT count(*) FROM retention_audit)
		FROM retention_policies}),
	'100 years|0|1',
	'the subscriber keeps its own policy and audit');

$publisher->safe_psql('postgres', 'CREATE DATABASE late');
my (undef, undef, $warning) =
  $publisher->psql('late', 'CREATE PUBLICATION everything FOR ALL TABLES; CREATE EXTENSION retention');
like($warning, qr/FOR ALL TABLES.*subscribers/s, 'installing under such a publication warns');

# A subscriber without the extension.
my $PRIVATE_ROWS = q{SELECT string_agg(relname, ' ') FROM pg_class
	WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > 0};

for my $node ($publisher, $subscriber)
{
	$node->safe_psql('postgres', 'CREATE DATABASE bare');
	$node->safe_psql('bare', 'CREATE TABLE events (id integer PRIMARY KEY, day date)');
}
$publisher->safe_psql('bare', 'CREATE PUBLICATION everything FOR ALL TABLES');
$subscriber->safe_psql('bare',
	"CREATE SUBSCRIPTION bare CONNECTION \$\$@{[ $publisher->connstr('bare') ]}\$\$ PUBLICATION everything");
$publisher->safe_psql(
	'bare', q{CREATE EXTENSION retention; CREATE SCHEMA s; CREATE TABLE s.whole (n integer) PARTITION BY LIST (n);
	CREATE TABLE s.part (n integer); ALTER TABLE s.whole ATTACH PARTITION s.part DEFAULT;
	ALTER TABLE s.part RENAME TO leaf; ALTER SCHEMA s RENAME TO t; DROP SCHEMA t CASCADE;
	CALL retention_apply_batched(due_only => true); SELECT retention_apply(), retention_resume()});
for (1 .. 2)
{
	my $now = $publisher->safe_psql('bare', 'SELECT now()');

	wait_until($publisher, "SELECT seen_at > '$now' FROM _retention.worker_status()", 'bare');
}
is($publisher->safe_psql('bare', $PRIVATE_ROWS), '', 'neither DDL nor the worker writes a private table');
$publisher->safe_psql('bare', 'INSERT INTO events VALUES (1, NULL)');
ok($subscriber->poll_query_until('bare', 'SELECT count(*) = 1 FROM events'), 'so the subscriber goes on');

for my $call (sprintf($POLICY, '1 day'), q{SELECT retention_hold('events', 'case')},
	q{SELECT retention_drop_table_after('events')}, q{SELECT retention_drop_new_tables_after('public')})
{
	my (undef, undef, $messages) =
	  $publisher->psql('bare', "BEGIN; $call;\n\\warn second\nSELECT retention_hold('events', 'next'); ROLLBACK");

	is(join(' ', $messages =~ /(FOR ALL TABLES|^second)/mg), 'FOR ALL TABLES second', "only the first call warns: $call");
}
is( $publisher->safe_psql(
		'bare', q{SELECT string_agg(relname, ' ') FROM pg_class c WHERE relnamespace = '_retention'::regnamespace
		AND relkind = 'r' AND relname <> 'dump' AND relreplident <> 'f'
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)}),
	'', 'each private table has a replica identity');

done_testing();
