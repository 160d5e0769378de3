# Health names the read-only default that keeps the worker idle, whoever asks.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main');
my $SETTING = 'default_transaction_read_only';

sub change
{
	my ($sql) = @_;

	return run_sql($node, "SET $SETTING = off; $sql");
}

sub problem
{
	return $node->safe_psql('postgres', 'SELECT problem FROM retention_health', extra_params => [qw(-U watcher)]);
}

run_sql($node, 'CREATE ROLE watcher LOGIN IN ROLE pg_monitor');
add_events($node, 'events', 5, q{run_every => '100 ms', paused => true});
change("ALTER ROLE postgres SET $SETTING = on");
wait_until($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'retention worker'});
change(q{SELECT retention_resume('events')});
wait_until($node, q{SELECT state = 'behind' FROM retention_health});
like(problem(), qr/$SETTING is on for role "postgres",/, 'a default of the bootstrap superuser');

change("ALTER ROLE postgres IN DATABASE postgres SET $SETTING = yes; ALTER ROLE postgres SET $SETTING = off");
like(problem(), qr/role "postgres" in this database/, 'or of that role in this database');

change("ALTER ROLE watcher SET $SETTING = off; ALTER SYSTEM SET $SETTING = on; SELECT pg_reload_conf()");
change('BEGIN; ALTER ROLE postgres RESET ALL; ALTER ROLE postgres IN DATABASE postgres RESET ALL; COMMIT');
wait_until($node, q{SELECT state = 'behind' FROM retention_health});
like(problem(), qr/$SETTING is on, so/, 'or of the server, although the caller has another');

change("ALTER ROLE postgres SET $SETTING = off");
wait_for_purge($node, 'events');
unlike(problem(), qr/$SETTING/, 'the role may also lift it, and the worker comes back by itself');

done_testing();
