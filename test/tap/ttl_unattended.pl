# The worker and pg_cron apply table TTLs like any policy.

use strict;
use warnings;

use RetentionTest;
use Test::More;
use WorkerTest;

my $node = start_worker_node('main');
my $SOON = q{retention_alter_policy(retention_drop_table_after('scratch', '0 seconds'), run_every => '100 ms')};
my $GONE = q{SELECT to_regclass('scratch') IS NULL};
my $DROPPED = q{SELECT sum(row_count) FROM retention_audit WHERE action = 'drop'};

my (undef, undef, $notice) =
  $node->psql('postgres', q{CREATE TABLE dated (); SELECT retention_drop_table_after('dated')});
my $date = run_sql($node, q{SELECT date_trunc('second', expires_at) FROM retention_expiry});
like($notice, qr/expires at \Q$date\E/, 'the NOTICE gives the date');

run_sql($node, "CREATE TABLE scratch AS SELECT 1 AS id; CREATE VIEW report AS TABLE scratch; SELECT $SOON");
wait_until($node, q{SELECT problem ~ 'view public.report depends on it' AND overdue_seconds IS NOT NULL
	FROM retention_health WHERE policy = 'scratch_ttl'});
is(health($node, 'scratch_ttl', 'skipped_count'), 1, 'a table that a view needs shows in the health view');
run_sql($node, 'DROP VIEW report');
wait_until($node, $GONE);
is(run_sql($node, $DROPPED), 1, 'the worker drops it once the view is gone');
wait_until($node, q{SELECT status = 'done' AND partition_count = 1 FROM retention_passes ORDER BY pass_id DESC LIMIT 1});
is(run_sql($node, q{SELECT count(*) FROM _retention.policy_status WHERE policy = 'scratch_ttl'}),
	0, 'and leaves nothing of its policy');

SKIP:
{
	skip 'pg_cron is not installed', 1 unless has_extension('pg_cron');

	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pg_cron'\ncron.host = '" . $node->host . q{'});
	$node->restart;
	run_sql($node, qq{
		CREATE EXTENSION pg_cron;
		CREATE TABLE scratch AS SELECT generate_series(1, 2) AS id;
		SELECT retention_alter_policy(retention_drop_table_after('scratch', '0 seconds'), run_every => '1 ms');
		SELECT cron.schedule('\@reboot', 'CALL retention_apply_batched(due_only => true)')});
	$node->restart;
	wait_until($node, q{SELECT count(*) > 0 FROM cron.job_run_details WHERE status = 'succeeded'});
	is(run_sql($node, "$GONE; $DROPPED"), "t\n3", 'so does a job of pg_cron');
}

done_testing();
