# A subscriber gets the purge's deletes, but not the publisher's policies, holds or audit.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $publisher = start_node('publisher', streaming => 'logical');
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

done_testing();
