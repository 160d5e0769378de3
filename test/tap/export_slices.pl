# An exported partition that goes in slices has its related rows read again only when someone else
# has written to their tables.

use strict;
use warnings;

use PostgreSQL::Test::Utils ();
use RetentionTest;
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my $connection = $node->connstr('postgres') =~ s/'/''/gr;

# Each batch commits a write elsewhere, and the fifth also runs "test.command".
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION dblink;
	CREATE TABLE elsewhere (n int);
	CREATE SEQUENCE batch;
	CREATE FUNCTION meanwhile() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
	BEGIN
		PERFORM dblink_exec('other', 'INSERT INTO elsewhere VALUES (1)');
		IF nextval('batch') = 5 THEN
			PERFORM dblink_exec('other', current_setting('test.command'));
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER meanwhile AFTER INSERT OR UPDATE ON _retention.audit FOR EACH ROW
		WHEN (NEW.row_count > 0 AND NEW.relation = 'public.books') EXECUTE FUNCTION meanwhile();

	CREATE TABLE books (id int PRIMARY KEY, run int);
	CREATE TABLE pages (book int);
	CREATE TABLE logs (run int);
	CREATE TABLE notes (id int PRIMARY KEY, book int REFERENCES books ON DELETE CASCADE,
		about int REFERENCES notes ON DELETE CASCADE);
	SELECT retention_add_policy('books', partition_by => 'run', export_only => true, batch_rows => 40),
		retention_add_related('books', 'pages', 'book = id'), retention_add_related('books', 'logs', 'run')});

# Gives whether run 1 has gone, and how often its related rows were read.  The logs make that costly.
sub outcome
{
	my ($command, $before) = @_;
	my $since = -s $node->logfile;

	$node->safe_psql(
		'postgres', qq{
		TRUNCATE books, pages, logs, notes;
		ALTER SEQUENCE batch RESTART;
		INSERT INTO books SELECT id, 1 + id / 201 FROM generate_series(1, 201) id;
		INSERT INTO pages SELECT id FROM books;
		INSERT INTO logs SELECT 1 FROM generate_series(1, 30000);
		INSERT INTO notes SELECT id, id, NULL FROM books UNION ALL SELECT -id, NULL, id FROM books;
		@{[ $before // '' ]};
		ANALYZE books, pages, logs, notes;
		SELECT retention_mark_exported('books', '{"run": 1}');
		SELECT dblink_connect('other', '$connection');
		SET test.command = '$command';
		SET log_min_messages = debug2;
		CALL retention_apply_batched('books')});
	my $log = PostgreSQL::Test::Utils::slurp_file($node->logfile, $since);

	return ($node->safe_psql('postgres', 'SELECT count(*) = 0 FROM books WHERE run = 1'),
		scalar(() = $log =~ /retention: .*row_weight\(t\.xmin\) AS weight/g));
}

my ($gone, $reads) = outcome('RESET ALL');
is($gone, 't', 'the partition goes beside a session that commits elsewhere');
cmp_ok($node->safe_psql('postgres', 'SELECT last_value FROM batch'), '>=', 10, 'in many slices');
ok($reads >= 1 && $reads <= 5, "of which $reads read its related rows");

is((outcome('INSERT INTO pages VALUES (201)'))[0], 't', 'a write to another partition\'s rows does not stop it');
is((outcome('INSERT INTO pages VALUES (200)'))[0], 'f', 'a new related row does');
is((outcome('INSERT INTO notes VALUES (0, NULL, -200)'))[0], 'f', 'and one that a cascade would take');

# Each book shares its page with a book of run 2.
$node->safe_psql(
	'postgres', q{
	ALTER TABLE books ADD text int GENERATED ALWAYS AS (id % 200) STORED;
	SELECT retention_remove_related('books', 'pages'), retention_add_related('books', 'pages', 'book = text')});
is((outcome('INSERT INTO pages VALUES (-1)', 'INSERT INTO books SELECT id + 400, 2 FROM books'))[0],
	't', 'it goes although it leaves its pages to another partition');

done_testing();
