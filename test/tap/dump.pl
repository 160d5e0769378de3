# Each kind of dump carries policies, holds and the audit, restores inert, and works once resumed.

use strict;
use warnings;

use FilledDatabase;
use RetentionTest;
use Test::More;

my $node = start_node('main');
my $directory = $node->basedir;

fill($node, 'postgres');
$node->safe_psql('postgres', 'CREATE ROLE backup LOGIN IN ROLE pg_read_all_data');
is(user_rows($node, 'postgres'), $FILLED_ROWS, 'the database is filled');

# A restored policy may show as paused.
sub state_of
{
	my ($database) = @_;

	return stored_state($node, $database, 'paused', 'definition');
}

my $state = state_of('postgres');

sub restore
{
	my ($name, $dump, $restore, $messages) = @_;
	my $file = "$directory/$name.dump";

	$node->safe_psql('postgres', "CREATE DATABASE $name") if $name ne 'clean';
	$node->command_checks_all([ 'pg_dump', @$dump, '-f', $file, 'postgres' ],
		0, [], [qr/^$/], "$name: the dump");
	$node->command_checks_all([ @$restore, $file, '-d', $name ], 0, [], [ $messages // qr/^$/ ], "$name: the restore");
}

sub works_once_resumed
{
	my ($name) = @_;

	is(state_of($name), $state, "$name: everything is carried");
	is( apply_all($node, $name) . '; ' . user_rows($node, $name),
		"blank paused, logs paused, orders paused, resting paused, results paused; $FILLED_ROWS",
		"$name: nothing is purged");
	is( $node->safe_psql(
			$name, q{SELECT row_count FROM retention_apply('orders', dry_run => true)}),
		35,
		"$name: a dry run works");
	$node->safe_psql($name,
		q{SET ROLE alice; SELECT retention_resume(p) FROM unnest('{blank,logs,orders,results}'::text[]) p});
	is( apply_all($node, $name) . '; ' . user_rows($node, $name),
		"blank done, logs done, orders done, resting paused, results done; $PURGED_ROWS",
		"$name: once resumed, the rules, overrides and holds work as before");
}

my @PSQL = qw(psql -Xq -v ON_ERROR_STOP=1 -f);

for my $way (
	[ 'plain', [], \@PSQL ],
	[ 'inserts', [qw(--column-inserts --quote-all-identifiers)], [ 'psql', '-1', @PSQL[ 1 .. $#PSQL ] ] ],
	[ 'custom', ['-Fc'], [qw(pg_restore --exit-on-error)] ],
	[ 'parallel', [qw(-Fd -j 4)], [qw(pg_restore --exit-on-error -j 4)] ],
	[ 'reader', [qw(-U backup)], \@PSQL ])
{
	restore(@$way);
	works_once_resumed($way->[0]);
}

$node->safe_psql('postgres', 'CREATE DATABASE clean TEMPLATE custom');

# This drops the held tables first.  Only version 14's pg_restore prints the warnings for that.
restore('clean', ['-Fc'], [qw(pg_restore --exit-on-error --clean --if-exists)],
	qr/^(?:pg_restore: WARNING: .* was under hold .*\nDETAIL: .*\n)*$/);
works_once_resumed('clean');

is( $node->safe_psql(
		'plain', q{SET client_min_messages = warning;
		SELECT retention_hold('"Shop".visits', 'new') > 5;
		SELECT FROM retention_set_override('orders', '{"tenant": "t3"}', forever => true);
		SELECT count(DISTINCT (policy, action)) FROM _retention.audit GROUP BY pass_id ORDER BY 1 DESC LIMIT 1}),
	"t\n1",
	'numbers of holds, overrides and passes go on where they stood');

restore('ownerless', ['-Fc'], [qw(pg_restore --exit-on-error --no-owner)]);
$node->safe_psql('ownerless', q{SELECT retention_resume(); SELECT retention_pause('resting')});
apply_all($node, 'ownerless');
is(user_rows($node, 'ownerless'), $PURGED_ROWS, 'a restore under another owner works once resumed');

restore('bare', ['--schema-only'], \@PSQL);
is($node->safe_psql('bare', 'SELECT count(*) FROM retention_policies'), 0, 'a dump of the schema has no policies');

# A restore must not approve what the original refuses to run.
$node->safe_psql(
	'postgres', q{ALTER TABLE "Shop".orders DROP "placedAt"; DROP TABLE "Shop".old_results});
restore('broken', [], \@PSQL);
$node->psql('broken', q{SELECT retention_resume('orders'); SELECT retention_resume('results');
	SELECT retention_apply('orders'); SELECT retention_apply('results')}, on_error_stop => 0);
is( $node->safe_psql(
		'broken', 'SELECT (SELECT count(*) FROM "Shop".orders), (SELECT count(*) FROM "Shop".results)'),
	'93|27',
	'a policy that was broken when it was dumped removes nothing');

# A new server, where no role has the number that it had.
my $other = new_node('other');
$other->start;
$other->safe_psql('postgres', 'CREATE ROLE first; CREATE ROLE alice');
$other->command_ok([ @PSQL, "$directory/plain.dump", '-d', 'postgres' ], 'another server: the restore');
is(stored_state($other, 'postgres', 'paused', 'definition'), $state, 'another server: everything is carried');

done_testing();
