# A partition that was half purged when it was dumped is judged afresh after the restore.

use strict;
use warnings;

use RetentionTest;
use Test::More;

my $node = start_node('main');
my @POLICIES = qw(untouched outlived refreshed);

sub sql
{
	my ($database, $query) = @_;

	return $node->safe_psql($database, "SET client_min_messages = warning; $query");
}

# The ids in run 1.
sub rest
{
	my ($database, $table) = @_;

	return sql($database, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM $table WHERE run = 1");
}

# In each table, keep_last condemns run 1, and the first batch pauses the policy.
sql('postgres', q{
	CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM retention_pause(TG_TABLE_NAME); RETURN NULL; END'});
for my $table (@POLICIES)
{
	sql('postgres', qq{
		CREATE TABLE $table AS SELECT id, (id + 9) / 10 AS run, date '2020-01-01' + id AS day
		FROM generate_series(1, 11) id;
		CREATE TRIGGER pause AFTER DELETE ON $table EXECUTE FUNCTION pause();
		SELECT retention_add_policy('$table', partition_by => 'run', time_column => 'day', keep_last => 1,
			batch_rows => 4);
		CALL retention_apply_batched('$table');
		DROP TRIGGER pause ON $table});
}

# Run 1 becomes the newest: in one table by the loss of run 2, in the other by a write, which leaves
# it as many rows as it had.
sql('postgres', q{
	DELETE FROM outlived WHERE run = 2;
	UPDATE refreshed SET id = 99, day = '2021-01-01' WHERE id = 10});

my $RUNS = q{SELECT policy, partition_key, state FROM retention_runs ORDER BY 1};
my $STARTED = join "\n", map { qq{$_|{"run": 1}|partly purged} } sort @POLICIES;
my $dump = $node->basedir . '/half.dump';

is(sql('postgres', $RUNS), $STARTED, 'each table has a half-purged partition');
$node->command_ok([ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'the dump');
sql('postgres', 'CREATE DATABASE copy');
$node->command_ok([ qw(pg_restore --exit-on-error -d copy), $dump ], 'the restore');
is(sql('copy', $RUNS), $STARTED, 'they still show as partly purged');

# As after a restore that happens to give the rows the transaction ids that they had.
sql('template1', 'CREATE DATABASE twin TEMPLATE postgres');
sql('twin', 'DELETE FROM _retention.policy_binding');

# The first pass may do no more than notice the change.
sql($_, 'SELECT retention_resume(policy) FROM retention_policies; CALL retention_apply_batched(); CALL retention_apply_batched()')
  for qw(postgres copy twin);

is(rest('postgres', 'outlived'), '', 'in the original, the old verdict stands');
is(rest('copy', 'outlived'), '5 6 7 8 9 10', 'in the copy it does not');
is(rest('twin', 'outlived'), '5 6 7 8 9 10', 'even if the rows look unchanged');
is(rest('copy', 'refreshed'), '5 6 7 8 9 99', 'a row that was written since the start stays, with its partition');
is(sql('copy', 'SELECT id FROM untouched'), 11, 'a partition that is still due goes');
is(sql('copy', q{SELECT sum(row_count) FROM retention_audit WHERE policy = 'untouched'}),
	10, 'and the audit has both of its halves');
is(sql('copy', q{SELECT count(*) FROM retention_runs WHERE policy = 'untouched'}), 0, 'it is then forgotten');

done_testing();
