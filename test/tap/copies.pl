# A server that starts from a backup, and a copy of a database, keep their expired rows until they are
# resumed.  A promoted standby and a server that has crashed go on.  upgrade_server.pl has pg_upgrade.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $PRELOAD = "shared_preload_libraries = 'retention'";

# Its worker is off, so each copy starts with rows that are due.
my $primary = start_worker_node('primary', streaming => 1, conf => 'retention.enabled = off');
$primary->enable_archiving;
$primary->restart;
add_events($primary, 'events', 5, q{run_every => '100 ms'});
run_sql($primary, q{CREATE TABLE scratch (); SELECT retention_drop_table_after('scratch', '0 seconds');
	SELECT retention_alter_policy('scratch_ttl', run_every => '100 ms')});
$primary->backup('base');
run_sql($primary, q{SELECT pg_create_restore_point('wanted')});
my $segment = run_sql($primary, 'SELECT pg_walfile_name(pg_switch_wal())');
wait_until($primary, "SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver");

# A server from the backup, once it accepts writes.  "promote" is for a standby without a target.
sub open_backup
{
	my ($name, $conf, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init_from_backup($primary, 'base', %options);
	$node->append_conf('postgresql.conf', "retention.enabled = on\narchive_mode = off\n$conf");
	$node->start;
	$node->promote if $options{promote};
	wait_until($node, 'SELECT NOT pg_is_in_recovery()');
	return $node;
}

sub keeps
{
	my ($node, $name, $database) = @_;

	wait_for_worker($node, $database) if run_sql($node, 'SHOW shared_preload_libraries');
	is( run_sql($node, q{CALL retention_apply_batched(due_only => true);
			SELECT string_agg(status, ' ') FROM retention_apply();
			SELECT string_agg(state, ' ') FROM retention_health;
			SELECT count(*), to_regclass('scratch') FROM events}, $database),
		"paused paused\nrestored restored\n15|scratch", "$name keeps its rows and tables");
	return;
}

sub purges
{
	my ($node, $name, $database) = @_;

	run_sql($node, 'CALL retention_apply_batched()') if !run_sql($node, 'SHOW shared_preload_libraries');
	wait_for_purge($node, 'events', $database);
	is(health($node, 'events', q{state IN ('ok', 'behind')}, $database), 't', "$name purges");
	return;
}

my $TARGET = "recovery_target_name = 'wanted'\nrecovery_target_action = promote";
my $UNLOADED = "shared_preload_libraries = ''";

for my $restore (
	[ 'base_backup', $PRELOAD ],
	[ 'point_in_time', $TARGET, has_restoring => 1, standby => 0 ],
	[ 'end_of_archive', $PRELOAD, has_restoring => 1, standby => 0 ],
	[ 'standby_with_target', $TARGET, has_restoring => 1 ],
	[ 'base_backup_not_preloaded', $UNLOADED ],
	[ 'point_in_time_not_preloaded', "$TARGET\n$UNLOADED", has_restoring => 1, standby => 0 ])
{
	my $name = $restore->[0];
	my $node = open_backup(@$restore);

	$node->restart if $name =~ /not_preloaded/;
	keeps($node, $name);
	if ($name =~ /^(?:base_backup|point_in_time)$/)
	{
		$node->restart;
		keeps($node, "$name, restarted,");
	}
	run_sql($node, 'SELECT retention_resume()');
	$node->restart if $name eq 'base_backup';
	purges($node, "$name, resumed,");
	$node->stop('immediate');
}

for my $standby ([ 'promoted', $PRELOAD ], [ 'promoted_not_preloaded', $UNLOADED ])
{
	my $node = open_backup(@$standby, has_streaming => 1, promote => 1);

	purges($node, $standby->[0]);
	$node->stop('immediate');
}

run_sql($primary, 'CREATE DATABASE copy TEMPLATE postgres; CREATE DATABASE model TEMPLATE postgres', 'template1');
run_sql($primary, 'SELECT retention_resume()', 'model');
run_sql($primary, 'ALTER DATABASE model IS_TEMPLATE true ALLOW_CONNECTIONS false; CREATE DATABASE tenant TEMPLATE model');

$primary->stop('immediate');
$primary->append_conf('postgresql.conf', 'retention.enabled = on');
$primary->start;
purges($primary, 'a server that has crashed');

keeps($primary, 'a copy of a database', 'copy');
like(health($primary, 'events', 'problem', 'copy'), qr/copy with TEMPLATE/, 'and health says why');
purges($primary, 'a copy of a marked template', 'tenant');

run_sql($primary, 'ALTER DATABASE model IS_TEMPLATE false; DROP DATABASE model; ALTER DATABASE postgres IS_TEMPLATE true');
isnt(health($primary, 'events', 'state', 'tenant'), 'restored', 'it outlives its template');
is(health($primary, 'events', 'state', 'copy'), 'restored', 'a source that is marked later frees no copy');
run_sql($primary, 'SELECT retention_resume()', 'copy');
purges($primary, 'the copy, resumed,', 'copy');

done_testing();
