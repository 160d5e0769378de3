-- A write to a partition voids its export mark.
SET client_min_messages = error;
SELECT no_plan();

CREATE TABLE sheets (run int, cell text, at timestamptz DEFAULT '2020-01-01');
SELECT retention_add_policy('sheets', partition_by => 'run', export_only => true, batch_rows => 2) \gset
CREATE PROCEDURE export_anew() LANGUAGE sql AS $$
    DELETE FROM sheets;
    INSERT INTO sheets SELECT run, 'cell ' || n FROM unnest('{1,2,NULL}'::int[]) run, generate_series(1, 5) n;
    SELECT retention_mark_exported('sheets', jsonb_build_object('run', run)) FROM sheets GROUP BY run $$;
CREATE VIEW exported AS SELECT partition_key->>'run' AS run FROM retention_runs WHERE state = 'exported';

BEGIN;
CALL export_anew();
INSERT INTO sheets VALUES (1, 'late');
UPDATE sheets SET cell = 'changed' WHERE run IS NULL AND cell = 'cell 1';
COMMIT;
SELECT is(remaining('exported', 'run'), '2', 'an insert or an update voids a mark, even in its transaction');
SELECT is(row_count, 5::bigint, 'a dry run knows') FROM retention_apply('sheets', dry_run => true);
SELECT is(purged('sheets'), 5, 'only the untouched partition goes');
SELECT retention_mark_exported('sheets', '{"run": 1}') \gset
SELECT is(purged('sheets'), 6, 'a new mark counts');

CALL export_anew();
VACUUM FULL sheets;
ALTER TABLE sheets ADD note text;
SELECT retention_alter_policy('sheets', time_zone => 'Asia/Tokyo') \gset
SELECT is(purged('sheets'), 15, 'a rewrite, an empty new column and another zone void nothing');

CALL export_anew();
CALL retention_apply_batched('sheets', time_limit => '1 microsecond');
SELECT is(count(*), 1::bigint, 'a pass ends in mid-partition') FROM retention_runs WHERE state = 'partly purged';
CALL retention_apply_batched('sheets');
SELECT is_empty('TABLE sheets', 'a later pass finishes what one began');

CALL export_anew();
DELETE FROM sheets WHERE run IS DISTINCT FROM 1;
CALL retention_apply_batched('sheets', time_limit => '1 microsecond');
INSERT INTO sheets VALUES (1, 'late');
SELECT purged('sheets') \gset
SELECT is(purged('sheets'), 0, 'unless it was written to in between');
SELECT retention_mark_exported('sheets', '{"run": 1}') \gset
SELECT is(purged('sheets'), 4, 'the rest can be marked again');

CREATE FUNCTION write_late() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sheets SELECT run, 'late' FROM generate_series(1, 2) run WHERE NOT EXISTS (SELECT FROM sheets WHERE cell = 'late');
    RETURN NULL;
END $$;
CALL export_anew();
DELETE FROM sheets WHERE run IS NULL;
CREATE TRIGGER write_late AFTER DELETE ON sheets EXECUTE FUNCTION write_late();
CALL retention_apply_batched('sheets');
CALL retention_apply_batched('sheets');
SELECT is(count(*), 2::bigint, 'rows that are written in mid-pass stay') FROM sheets WHERE cell = 'late';
SELECT is(count(*), 6::bigint, 'with all of a partition that was not begun') FROM sheets WHERE run = 2;
DROP TRIGGER write_late ON sheets;

CALL export_anew();
UPDATE _retention.run SET export_digest = NULL;
SELECT is(purged('sheets'), 0, 'a mark of 1.0, which does not say what was exported, is void');
SELECT is_empty('TABLE exported', 'and shows so');

-- Related rows belong to what was exported.
CREATE TABLE books (id int, run int);
CREATE TABLE pages (id int, book int, draft boolean DEFAULT false);
CREATE TABLE words (page int, word text);
CREATE TABLE logs (run int, line text);
SELECT retention_add_policy('books', partition_by => 'run', export_only => true, batch_rows => 2),
       retention_add_related('books', 'pages', join_on => 'book = id', only_where => 'NOT draft'),
       retention_add_related('books', 'words', via => 'pages', join_on => 'page = id'),
       retention_add_related('books', 'logs', join_on => 'run') \gset
CREATE PROCEDURE print(runs int[], size int) LANGUAGE sql AS $$
    TRUNCATE books, pages, words, logs;
    INSERT INTO books SELECT row_number() OVER (ORDER BY run), run FROM unnest(runs) run, generate_series(1, size);
    INSERT INTO pages SELECT id, id FROM books;
    INSERT INTO words SELECT id, 'word' FROM pages;
    INSERT INTO logs SELECT unnest(runs), 'line';
    SELECT retention_mark_exported('books', jsonb_build_object('run', run)) FROM unnest(runs) run $$;

CALL print('{1,2,3,4,NULL}', 1);
INSERT INTO pages VALUES (11, 1, false), (14, 4, true);
UPDATE words SET word = 'changed' WHERE page = 2;
DELETE FROM logs WHERE run = 3;
SELECT is(remaining('exported', 'run'), '4 NULL', 'a write to a related row voids a mark, at any depth');
SELECT is(purged('books') || ': ' || remaining('books', 'run'), '2: 1 2 3', 'and only the others go');
SELECT retention_mark_exported('books', '{"run": 2}') \gset
SELECT is(purged('books'), 1, 'until it is marked again');

CALL print('{1}', 5);
CALL retention_apply_batched('books', time_limit => '1 microsecond');
CALL retention_apply_batched('books');
SELECT is_empty('SELECT FROM books UNION ALL SELECT FROM words UNION ALL SELECT FROM logs', 'a large partition goes in slices');

CALL print('{1}', 5);
CALL retention_apply_batched('books', time_limit => '1 microsecond');
INSERT INTO words VALUES (5, 'late');
SELECT is(purged('books') + purged('books'), 0, 'a related row that is written between two slices stops it');
SELECT retention_mark_exported('books', '{"run": 1}') \gset
SELECT purged('books') \gset
SELECT is_empty('TABLE words', 'the rest can be marked again');

CREATE FUNCTION write_word() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO words SELECT 4, 'late' WHERE NOT EXISTS (SELECT FROM words WHERE word = 'late');
    RETURN NULL;
END $$;
CALL print('{1,2}', 2);
CREATE TRIGGER write_word AFTER DELETE ON books EXECUTE FUNCTION write_word();
CALL retention_apply_batched('books');
SELECT is(remaining('books', 'run') || ': ' || remaining('words', 'word'), '2: late word', 'so does one that is written after the plan');

DROP TRIGGER write_word ON books;

-- So do the rows that an undeclared cascade takes, here through a cycle and a diamond.
CREATE TABLE shows (id int PRIMARY KEY, run int);
CREATE TABLE posts (id int PRIMARY KEY, show int REFERENCES shows ON DELETE CASCADE,
                    reply_to int REFERENCES posts ON DELETE CASCADE);
CREATE TABLE likes (show int REFERENCES shows ON DELETE CASCADE, post int REFERENCES posts ON DELETE CASCADE, note text);
SELECT retention_add_policy('shows', partition_by => 'run', export_only => true, batch_rows => 2) \gset
CREATE PROCEDURE air(runs int, size int) LANGUAGE sql AS $$
    TRUNCATE shows, posts, likes;
    INSERT INTO shows SELECT row_number() OVER (ORDER BY run), run FROM generate_series(1, runs) run, generate_series(1, size);
    INSERT INTO posts SELECT id, id, id + 100 FROM shows UNION ALL SELECT id + 100, NULL, id FROM shows;
    INSERT INTO likes SELECT id, id + 100 FROM shows;
    SELECT retention_mark_exported('shows', jsonb_build_object('run', run)) FROM generate_series(1, runs) run $$;

CALL air(4, 1);
INSERT INTO posts VALUES (201, 1, NULL), (202, NULL, 102);
UPDATE likes SET note = 'changed' WHERE show = 3;
SELECT is(row_count, 1::bigint, 'a write to a row that a cascade takes voids a mark') FROM retention_apply('shows', dry_run => true);
SELECT is(purged('shows') || ': ' || remaining('shows', 'run'), '1: 1 2 3', 'at any depth');
SELECT retention_mark_exported('shows', '{"run": 2}') \gset
SELECT is(purged('shows'), 1, 'until it is marked again');

CALL air(1, 9);
CALL retention_apply_batched('shows', time_limit => '1 microsecond');
INSERT INTO likes VALUES (NULL, 109, 'late');
SELECT is(purged('shows') + purged('shows'), 0, 'also between two slices');

SELECT * FROM finish();
