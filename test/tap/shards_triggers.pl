# What a shard's own triggers, rules and foreign keys do to a pass, and to its audit.

use strict;
use warnings;

use OverlapTest qw(sql sql_error start_shard);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = start_shard($main, 'east');
my $PASS = '(SELECT max(pass_id) FROM retention_passes)';
my $schemas = 0;
my $schema;

sql($shard, q{
	CREATE TABLE fired (id int);
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN coalesce(NEW, OLD); END';
	CREATE FUNCTION balk() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
		INSERT INTO public.fired VALUES (OLD.id);
		IF OLD.id <> 7 THEN RETURN OLD; END IF;
		IF TG_ARGV[0] = 'raise' THEN RAISE 'not seven'; END IF;
		IF TG_ARGV[0] = 'forbid' THEN RAISE 'not seven' USING ERRCODE = '42501'; END IF;
		IF TG_ARGV[0] = 'divide' THEN PERFORM 1 / (OLD.id - 7); END IF;
		IF TG_ARGV[0] = 'break' THEN PERFORM FROM missing; END IF;
		RETURN NULL;
	END$$});
sql($main, 'CREATE FOREIGN TABLE fired (id int) SERVER east');

# In a new schema: a policy on the remote "t", which has twenty old rows in runs of five.
sub start_over
{
	my ($ddl, $options) = @_;

	$schema = 's' . ++$schemas;
	sql($shard, qq{
		TRUNCATE fired; CREATE SCHEMA $schema; SET search_path = $schema, public;
		CREATE TABLE t (id int PRIMARY KEY, run int, at date, parent int, note text) PARTITION BY RANGE (id);
		CREATE TABLE leaf PARTITION OF t DEFAULT;
		INSERT INTO t SELECT id, (id - 1) / 5, date '2020-01-01' + id, NULL, 'x' FROM generate_series(1, 20) id;
		$ddl});
	sql($main, qq{
		CREATE SCHEMA $schema;
		IMPORT FOREIGN SCHEMA $schema LIMIT TO (t) FROM SERVER east INTO $schema;
		SELECT retention_add_policy('$schema.t', name => '$schema', time_column => 'at', expire_after => '1 day'
			@{[ $options ? ", $options" : q{} ]})});
	return;
}

# The status, rows and skipped rows of a pass, and the rows that it leaves.
sub outcome
{
	my ($call) = @_;

	sql($main, ($call // 'CALL retention_apply_batched') . "('$schema')");
	return sql($main, qq{
		SELECT status, row_count, skipped_count, (SELECT count(*) FROM $schema.t)
		FROM retention_passes WHERE pass_id = $PASS});
}

sub detail
{
	return sql($main, "SELECT detail FROM retention_passes WHERE pass_id = $PASS");
}

sub cascaded
{
	return sql($main, qq{
		SELECT string_agg(concat_ws(' ', relation, partition_key->>'run', row_count), ', ' ORDER BY relation, partition_key)
		FROM retention_audit WHERE pass_id = $PASS AND reason = 'cascade'}) =~ s/$schema[.]//gr;
}

my $PASSES = 'FOR EACH ROW EXECUTE FUNCTION pass()';
my $ARCHIVE = q{archive_set => 'note = NULL'};
my $AS_VIEW = 'ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base';

subtest 'no trigger fires on a server that has a held table' => sub {
	my $hold = sql($main, q{SELECT retention_hold('fired', 'case')});

	for my $case (
		[ 1, "CREATE TRIGGER x AFTER DELETE ON leaf $PASSES" ],
		[ 1, 'CREATE RULE x AS ON DELETE TO t DO ALSO DELETE FROM fired' ],
		[ 1, "CREATE TABLE c (id int REFERENCES t ON DELETE CASCADE); CREATE TRIGGER x AFTER DELETE ON c $PASSES" ],
		[ 1, "CREATE TABLE c (id int REFERENCES t ON DELETE SET NULL); CREATE TRIGGER x AFTER UPDATE ON c $PASSES" ],
		[ 1, "$AS_VIEW; CREATE TRIGGER x AFTER DELETE ON base $PASSES" ],
		[ 1, "CREATE TRIGGER x AFTER UPDATE ON t $PASSES", $ARCHIVE ],
		[ 0, "CREATE TRIGGER x AFTER DELETE ON t $PASSES", $ARCHIVE ],
		[ 0, "CREATE TRIGGER x AFTER INSERT OR UPDATE ON t $PASSES; CREATE TABLE c (id int REFERENCES t)" ],
		[ 0, "CREATE TRIGGER x AFTER DELETE ON leaf $PASSES; ALTER TABLE leaf DISABLE TRIGGER x" ])
	{
		my ($refused, @setup) = @$case;

		start_over(@setup);
		like(sql_error($main, "CALL retention_apply_batched('$schema')"),
			$refused ? qr/"x" of .* could change rows of public[.]fired, .* hold $hold/ : qr/done, 20 rows/, "@setup");
	}
	start_over("CREATE TRIGGER x AFTER DELETE ON t $PASSES");
	$hold = sql($main, "SELECT retention_hold('$schema.t', 'case', 'id = 1') FROM retention_release($hold)");
	like(sql_error($main, "SELECT $_('$schema')"), qr/trigger "x" .* hold $hold/, "$_, with a hold on the table itself")
	  for qw(retention_preview retention_apply);
	sql($main, "SELECT retention_release($hold)");
	is(outcome(), 'done|20|0|0', 'a release lets the pass run');
};

subtest 'a refusal changes nothing' => sub {
	for my $case (
		[ skip => qr/refused .*trigger "x"/ ],
		[ raise => qr/refused .*trigger "x".*not seven/ ],
		[ forbid => qr/refused .*trigger "x".*not seven/ ],
		[ divide => qr/refused .*trigger "x".*division by zero/ ])
	{
		my $trigger = "CREATE TRIGGER x BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION balk($case->[0])";
		my $FIRED = 'SELECT count(*), count(*) FILTER (WHERE id = 7) FROM fired';

		start_over($trigger);
		is(outcome(), 'done|19|1|1', "$case->[0]: the row is refused");
		like(detail(), $case->[1], 'with the cause');
		is(sql($shard, $FIRED), '19|0', 'and what the trigger did for it is undone');
		start_over($trigger, q{partition_by => 'run'});
		is(outcome('SELECT retention_apply') . ' ' . sql($shard, $FIRED), 'done|15|5|5 15|0', 'so with a partition');
	}
	start_over('CREATE TRIGGER x BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION balk(raise)', q{only_where => 'id = 7'});
	like(sql_error($main, "CALL retention_apply_batched('$schema')"), qr/ERROR: .*not seven/,
		'exceptions that leave nothing taken fail the pass');
	start_over('CREATE TRIGGER x BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION balk(break)');
	like(sql_error($main, "CALL retention_apply_batched('$schema')"), qr/ERROR: .*"missing" does not exist/,
		'and so does a trigger that is broken');
};

subtest 'rows that stay in place are not audited' => sub {
	start_over(q{
		CREATE TABLE other AS TABLE t;
		CREATE RULE x AS ON DELETE TO t DO INSTEAD DELETE FROM other WHERE id = OLD.id});
	is(outcome(), 'done|0|20|20', 'a rule deletes other rows');
	like(detail(), qr/rule "x"/, 'and is named');
	is(sql($shard, "SELECT count(*) FROM $schema.other"), 20, 'and undone');
	start_over("$AS_VIEW; CREATE TRIGGER x INSTEAD OF DELETE ON t $PASSES");
	is(outcome(), 'done|0|20|20', 'the trigger of a view only claims to delete');
};

start_over("ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES t ON DELETE CASCADE; $AS_VIEW");
like(sql_error($main, "SELECT retention_apply('$schema')"), qr/could delete rows of $schema[.]t that must stay/,
	'a view does not hide a cascade into its own rows');

start_over('CREATE TABLE c (id int REFERENCES t INITIALLY DEFERRED)', q{only_where => 'id = 1'});
sql($main, qq{
	CREATE TABLE statements ();
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO statements DEFAULT VALUES; RETURN NULL; END';
	CREATE TRIGGER note AFTER DELETE ON $schema.t EXECUTE FUNCTION note()});
is(outcome() . ' ' . sql($main, 'SELECT count(*) FROM statements'), 'done|1|0|19 1',
	'checking a deferred key fires no trigger of the foreign table');

subtest 'cascades are audited' => sub {
	my $tables = q{
		CREATE TABLE items (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE) PARTITION BY HASH (id);
		CREATE TABLE items_0 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE items_1 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE "Tags" (item int REFERENCES items ON DELETE CASCADE);
		CREATE TABLE links (item int REFERENCES items ON DELETE SET NULL);
		CREATE TABLE claims (item int REFERENCES items);
		INSERT INTO items SELECT id, (id + 1) / 2 FROM generate_series(1, 40) id;
		INSERT INTO "Tags" VALUES (1), (1), (13); INSERT INTO links VALUES (1); INSERT INTO claims VALUES (14)};

	start_over($tables, 'batch_rows => 8');
	like(sql($main, "SELECT detail FROM retention_apply('$schema', dry_run => true)"),
		qr/also delete rows of east[.]$schema[.]"Tags", east[.]$schema[.]items,/, 'a dry run names their tables');
	is(outcome(), 'done|19|1|1', 'one row is referenced');
	like(detail(), qr/claims_item_fkey/, 'by a key that is named');
	is(sql($main, "SELECT method, cutoff IS NOT NULL FROM retention_passes WHERE pass_id = $PASS"), 'shard|t', 'as are the path and the cutoff');
	is(cascaded(), 'east."Tags" 2, east.items 38', 'attempts that were undone do not count');
	start_over($tables, q{partition_by => 'run'});
	outcome('SELECT retention_apply');
	is(cascaded(), 'east."Tags" 0 2, east.items 0 10, east.items 2 10, east.items 3 10', 'by partition');
	start_over($tables);
	sql($main, q{ALTER SERVER east OPTIONS (ADD options '-c track_counts=off')});
	outcome();
	like(detail(), qr/not audited, since its track_counts is off/, 'a shard that does not count is named');
	sql($main, 'ALTER SERVER east OPTIONS (DROP options)');
};

subtest 'what is due together goes together' => sub {
	my $key = 'ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES t';
	my $chain = 'UPDATE t SET parent = nullif(id - 1, 0)';

	start_over("$chain; $key", 'batch_rows => 3');
	is(outcome(), 'done|20|0|0', 'a chain');
	start_over("UPDATE t SET parent = CASE WHEN id > 10 THEN 21 - id ELSE nullif(20 - id, 10) END; $key", 'batch_rows => 1');
	is(outcome(), 'done|20|0|0', 'one that runs back and forth in time');
	start_over("$chain; $key", q{partition_by => 'run'});
	is(outcome('SELECT retention_apply'), 'done|20|0|0', 'one through partitions');
	start_over("$chain; UPDATE t SET at = now() WHERE id = 6; $key", 'batch_rows => 3');
	is(outcome(), 'done|14|5|6', 'a fresh row keeps its ancestors, which are counted once');
	start_over("$chain; $key", 'batch_rows => 3');
	is(sql($main, "SELECT status, row_count FROM retention_apply('$schema', row_limit => 10)"),
		'more|10', 'row_limit binds the retries');
};

done_testing();
