# A dry run and a preview work on a standby and agree with the primary.  A real pass is refused there.

use strict;
use warnings;

use FilledDatabase;
use RetentionTest;
use Test::More;

my $primary = start_node('primary', streaming => 1);
fill($primary, 'postgres');
$primary->safe_psql(
	'postgres', q{
	CREATE TABLE wide AS SELECT n AS run FROM generate_series(1, 20000) n;
	SELECT retention_add_policy('wide', partition_by => 'run', keep_last => 5);
	CREATE TABLE arrivals (run integer);
	SELECT retention_add_policy('arrivals', partition_by => 'run', by_arrival => true, expire_after => '1 day');
	INSERT INTO arrivals VALUES (1), (2)});
my $standby = start_standby($primary, 'standby');
$primary->wait_for_catchup($standby);

# With so little memory, the plan of "wide" goes to a temporary file.
my $PREDICTION = q{SET work_mem = '64kB';
	SELECT * FROM retention_apply(dry_run => true, as_of => '2030-01-01');
	SELECT policy, verdict, reason, count(*), sum(row_count)
	FROM retention_policies, retention_preview(policy, '2030-01-01') GROUP BY 1, 2, 3 ORDER BY 1, 2, 3};
my $predicted = $standby->safe_psql('postgres', $PREDICTION);

like($predicted, qr/^orders\|"Shop".orders\|purge\|done\|0\|35\|35\|/m, 'a dry run works on a standby');
like($predicted, qr/^wide\|purge\|not kept\|19995\|19995$/m, 'so does a preview');
is( $primary->safe_psql('postgres', "BEGIN; $PREDICTION; SELECT pg_current_xact_id_if_assigned() IS NULL"),
	"$predicted\nt",
	'the primary predicts the same, and writes nothing for it');
is(stored_state($standby, 'postgres'), stored_state($primary, 'postgres'), 'the views agree');

for my $statement (
	q{SELECT retention_apply('orders')},
	q{SELECT retention_apply()},
	q{CALL retention_apply_batched()},
	q{SELECT retention_pause('orders')},
	q{SELECT retention_hold('wide', 'lawsuit')},
	q{SELECT retention_release(1)},
	q{SELECT retention_add_policy('wide', name => 'second', partition_by => 'run', keep_last => 1)})
{
	like(($standby->psql('postgres', $statement))[2],
		qr/ERROR: .*(read-only|recovery|standby)/, "the standby refuses $statement");
}

$primary->safe_psql('postgres', q{SELECT retention_hold('wide', 'lawsuit', 'run <= 100')});
$primary->wait_for_catchup($standby);
is($standby->safe_psql('postgres', q{SELECT row_count, skipped_count FROM retention_apply('wide', true)}),
	'19895|100', 'a new hold reaches the standby\'s dry run');

$standby->promote;
apply_all($standby, 'postgres');
is(user_rows($standby, 'postgres'), $PURGED_ROWS, 'after promotion the policies apply');

done_testing();
