# pg_cron as the scheduler, without preloading this extension.  The jobs are "@reboot" ones, since
# pg_cron would otherwise make each wait for the next full minute.

use strict;
use warnings;

use OverlapTest qw(link_server);
use RetentionTest;
use Test::More;
use WorkerTest;

require_extensions('pg_cron', 'postgres_fdw');

my $node = new_node('main', conf => "shared_preload_libraries = 'pg_cron'");
my $DUE = 'CALL retention_apply_batched(due_only => true)';
my $SOON = q{run_every => '1 ms'};

$node->append_conf('postgresql.conf', "cron.host = '" . $node->host . q{'});
$node->start;
run_sql($node, 'CREATE EXTENSION pg_cron; CREATE EXTENSION retention');

# Runs these jobs at once, and returns the status and message of each.
sub run_jobs
{
	my @commands = @_;
	my @ids = map { run_sql($node, "SELECT cron.schedule('\@reboot', \$job\$$_\$job\$)") } @commands;
	my $mine = 'FROM cron.job_run_details WHERE jobid IN (' . join(',', @ids) . ')';

	$node->restart;
	wait_until($node, 'SELECT count(*) = ' . @ids . " $mine AND status IN ('succeeded', 'failed')");
	my @results = map { run_sql($node, "SELECT status, return_message $mine AND jobid = $_") } @ids;
	run_sql($node, "SELECT cron.unschedule($_)") for @ids;
	return @results;
}

subtest 'retention_check asks for a job' => sub {
	my $runner = q{FROM retention_check() WHERE problem ~ 'nothing will run'};

	add_events($node, 'events', 500, $SOON);
	like(health($node, 'events', 'state, problem, worker_seen_at'),
		qr/^behind\|.*shared_preload_libraries.*\|$/, 'the health view says that nothing runs');
	run_sql($node, q{SELECT retention_alter_policy('events', run_every => '1 hour')});
	run_sql($node, q{SELECT cron.schedule('other', '0 0 1 1 *', $$SELECT retention_apply('other')$$)});
	my $id = run_sql($node, run_sql($node, "SELECT fix $runner"));
	is(run_sql($node, "SELECT count(*) $runner"), 0, 'its fix runs as printed');
	like(run_sql($node, "SELECT command FROM cron.job WHERE jobid = $id"), qr/due_only/, 'and adds the job');
	run_sql($node, "SELECT cron.unschedule(jobid) FROM cron.job; SELECT retention_alter_policy('events', $SOON)");
};

subtest 'the three kinds of job' => sub {
	add_events($node, 'hourly', 5, q{run_every => '1 hour'});
	add_events($node, 'nightly', 20000, 'manual => true, rows_per_second => 500');
	add_events($node, 'atomic', 5, 'manual => true');
	my @results = run_jobs($DUE, q{CALL retention_apply_batched('nightly', time_limit => '1 s')},
		q{SELECT retention_apply('atomic')});

	like($_, qr/^succeeded/, 'the job succeeds') for @results;
	is( run_sql($node, 'SELECT policy, status FROM retention_passes ORDER BY 1'),
		"atomic|done\nevents|done\nnightly|more", 'due_only takes what is due, and a window ends on time');
	is(run_sql($node, 'SELECT count(*) FROM events'), 10, 'the rows are gone');
	is(audit_is_exact($node, 'nightly', 20000), 't', 'the window\'s audit is exact');
};

subtest 'a job on a foreign table' => sub {
	run_sql($node, 'CREATE EXTENSION postgres_fdw');
	link_server($node, $node);
	add_events($node, 'remote', 25, 'manual => true');
	run_sql($node, q{
		CREATE FOREIGN TABLE shard (id int, at timestamptz) SERVER main OPTIONS (table_name 'remote');
		SELECT retention_add_policy('shard', time_column => 'at', expire_after => '1 day', manual => true)});
	like((run_jobs(q{CALL retention_apply_batched('shard')}))[0], qr/^succeeded/, 'succeeds');
	is(run_sql($node, 'SELECT count(*) FROM remote'), 10, 'and leaves the fresh rows');
};

subtest 'a failed policy is a failed job, and pg_cron\'s own log is trimmed' => sub {
	add_events($node, 'faulty', 5, $SOON);
	run_sql($node, qq{
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS \$\$BEGIN RAISE 'not today'; END\$\$;
		CREATE TRIGGER refuse BEFORE DELETE ON faulty EXECUTE FUNCTION refuse();
		UPDATE cron.job_run_details SET start_time = start_time - interval '31 days',
			end_time = end_time - interval '31 days';
		UPDATE _retention.pass SET started_at = started_at - interval '91 days',
			finished_at = finished_at - interval '91 days';
		SELECT retention_add_policy('cron.job_run_details',
			time_column => 'coalesce(end_time, start_time)', expire_after => '30 days', $SOON)});
	like((run_jobs($DUE))[0], qr/^failed\|.*faulty/s, 'the job names the policy');
	like(health($node, 'faulty', 'state, problem'), qr/^failing\|.*not today/, 'the health view has the cause');
	is(run_sql($node, 'SELECT count(*) FROM cron.job_run_details'), 1, 'the other policies ran');
	is(run_sql($node, q{SELECT count(*) FROM retention_passes WHERE policy = 'nightly'}),
		0, 'and old passes are pruned');
};

subtest 'a long call reports its progress' => sub {
	my $notices = ($node->psql('postgres', q{CALL retention_apply_batched('nightly', time_limit => '3.5 s')}))[2];

	like($notices, qr/NOTICE: +policy "nightly": [\d,]+ rows.* so far/, 'in a notice');
};

subtest 'a call can be cancelled while it waits, and can wait inside a procedure' => sub {
	my $call = q{CALL retention_apply_batched('nightly', time_limit => '300 ms')};
	my (undef, $output, $errors) = $node->psql('postgres', qq{
		SET statement_timeout = '250ms'; $call; RESET statement_timeout;
		SELECT count(*) FROM retention_progress;
		DO \$\$BEGIN $call; COMMIT; END\$\$;
		SELECT status FROM retention_passes ORDER BY pass_id DESC LIMIT 2}, on_error_stop => 0);

	like($errors, qr/statement timeout/, 'the cancel arrives');
	unlike($errors, qr/WARNING/, 'and leaks nothing');
	is($output, "0\nmore\ninterrupted", 'the session goes on');
};

done_testing();
