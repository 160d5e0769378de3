-- Users' triggers and rules: holds bind them, and what they refuse changes nothing.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE log (id int);
CREATE FUNCTION run_argument() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log VALUES (OLD.id);
    EXECUTE TG_ARGV[0] USING OLD.id;
    RETURN OLD;
END $$;
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (OLD.id); RETURN NULL; END';
CREATE FUNCTION seal() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'row % is sealed', OLD.id USING ERRCODE = TG_ARGV[0]; END$$;
CREATE FUNCTION pass() RETURNS text LANGUAGE sql AS
$$ SELECT concat_ws(' ', row_count, related_count, skipped_count, detail) FROM retention_apply('posts', as_of => t0()) $$;

-- Posts 1 to "count" are due, and each has one file.
CREATE PROCEDURE refill(count int DEFAULT 4) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS posts, files, pages CASCADE;
    TRUNCATE log;
    CREATE TABLE posts (id int PRIMARY KEY, at timestamptz, hidden boolean);
    INSERT INTO posts SELECT n, ago(50) FROM generate_series(1, count) n;
    CREATE TABLE files AS SELECT id, 'kept' AS name FROM posts;
    PERFORM retention_add_policy('posts', time_column => 'at', expire_after => '30d');
END $$;

-- Holds
CREATE FUNCTION with_tidy(timing text, command text, condition text DEFAULT 'id = 2') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hold bigint;
    outcome text;
BEGIN
    CALL refill();
    EXECUTE format('CREATE TRIGGER tidy %s DELETE ON posts FOR EACH ROW EXECUTE FUNCTION run_argument(%L)', timing, command);
    hold := retention_hold('files', 'case', condition);
    outcome := replace(pass(), format('(hold %s)', hold), '(it)');
    RETURN concat_ws('; ', outcome, remaining('posts'), remaining($q$files WHERE name = 'kept'$q$), remaining('log'));
END $$;
SELECT is(with_tidy(timing, command), '3 0 1 skipped 1 row held by a hold (it); 2; 2; 1 3 4', timing || ': ' || command)
FROM unnest('{BEFORE,AFTER}'::text[]) timing,
     unnest(ARRAY['DELETE FROM files WHERE id = $1', 'UPDATE files SET name = NULL WHERE id = $1',
                  'WITH gone AS (DELETE FROM files WHERE id = $1 RETURNING 1) SELECT FROM gone']) command;
SELECT is(with_tidy('AFTER', command), '0 0 4 skipped 4 rows held by a hold (it); 1 2 3 4; 1 2 3 4; ', command)
FROM unnest(ARRAY['TRUNCATE files', 'DROP TABLE files', 'ALTER TABLE files DROP name']) command;
SELECT is(with_tidy('AFTER', 'SELECT FROM files WHERE id = $1 FOR UPDATE'), '4 0 0; ; 1 2 3 4; 1 2 3 4', 'locking a held row changes nothing');
SELECT is(with_tidy('AFTER', 'DELETE FROM files WHERE id = $1', 'id IN (SELECT id FROM posts WHERE id = 2)'),
          '0 0 4 skipped 4 rows held by a hold (it); 1 2 3 4; 1 2 3 4; ', 'the rows that a hold''s condition reads stay too');

CALL refill();
CREATE RULE tidy AS ON DELETE TO posts DO ALSO DELETE FROM files WHERE id = OLD.id;
SELECT retention_hold('files', 'case', 'id = 2') \gset
SELECT is(purged('posts') || '; ' || remaining('files'), '3; 2', 'a hold binds a rule');

CALL refill();
CREATE ROLE files_owner;
ALTER TABLE files OWNER TO files_owner;
CREATE TRIGGER tidy AFTER DELETE ON posts FOR EACH ROW EXECUTE FUNCTION run_argument('DELETE FROM files WHERE id = $1');
SELECT retention_hold('files', 'case', 'id = 2') \gset
SELECT is(purged('posts') || '; ' || remaining('files'), '3; 2', 'and another owner''s hold binds as far as its condition');

-- Refusals
CALL refill();
CREATE TRIGGER veto BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id = 3) EXECUTE FUNCTION veto();
SELECT is(pass(), '3 0 1 skipped 1 row refused (trigger "veto"); a trigger or rule kept rows', 'a veto names its trigger');
SELECT is(remaining('log'), '', 'and what it did is undone');

CALL refill();
CREATE TABLE pages (id int REFERENCES posts ON DELETE CASCADE);
INSERT INTO pages SELECT id FROM posts, generate_series(1, 3);
CREATE TRIGGER veto BEFORE DELETE ON pages FOR EACH ROW WHEN (OLD.id = 3) EXECUTE FUNCTION veto();
SELECT is(purged('posts') || '; ' || remaining('posts') || '; ' || remaining('pages'), '3; 3; 3', 'a veto in a cascade leaves no orphan');
SELECT is(row_count, 9::bigint, 'and the server''s cascade is audited') FROM last_audit WHERE reason = 'cascade';

CALL refill();
CREATE RULE hide AS ON DELETE TO posts WHERE OLD.id = 2 DO INSTEAD UPDATE posts SET hidden = true WHERE id = OLD.id;
SELECT is(pass(), '3 0 1 skipped 1 row refused (rule "hide"); a trigger or rule kept rows', 'a rule that keeps a row is a refusal');
SELECT is(remaining('posts', 'hidden'), 'NULL', 'and changes nothing');

CALL refill();
CREATE RULE note AS ON DELETE TO posts DO ALSO INSERT INTO log VALUES (OLD.id);
SELECT retention_add_related('posts', 'files', join_on => 'id') \gset
SELECT is(pass() || '; ' || remaining('log'), '4 4 0; 1 2 3 4', 'a rule runs beside a related table');

CREATE FUNCTION with_seal(code text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL refill();
    EXECUTE format('CREATE TRIGGER sealed AFTER DELETE ON posts FOR EACH ROW WHEN (OLD.id = 2) EXECUTE FUNCTION seal(%L)', code);
    RETURN pass();
END $$;
SELECT is(with_seal(code), '3 0 1 skipped 1 row refused (trigger "sealed"); row 2 is sealed', 'an exception keeps one unit: ' || code)
FROM unnest('{P0001,42501,23503,ZZ001}'::text[]) code;
SELECT throws_ok('SELECT pass()', 'ZZ001', 'row 2 is sealed', 'a pass that exceptions leave with nothing fails');

CALL refill(1200);
CREATE TRIGGER sealed BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id > 5) EXECUTE FUNCTION seal('P0001');
\set ON_ERROR_STOP off
CALL retention_apply_batched('posts', t0());
\set ON_ERROR_STOP on
SELECT results_eq('SELECT status, row_count, detail FROM last_pass', $$VALUES ('failed', 5::bigint, 'row 1005 is sealed')$$,
                  'and so does one that meets 1,000 in a row');

CALL refill(300);
CREATE FUNCTION slow_veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
CREATE TRIGGER veto BEFORE DELETE ON posts FOR EACH ROW EXECUTE FUNCTION slow_veto();
CALL retention_apply_batched('posts', t0(), time_limit => '0');
SELECT ok(status = 'more' AND skipped_count < 300 AND detail ~ 'time_limit', 'time_limit ends a pass whose rows are all refused') FROM last_pass;

CALL refill();
SELECT retention_alter_policy('posts', batch_rows => 1) \gset
CREATE TRIGGER veto BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION veto();
CALL retention_apply_batched('posts', t0(), time_limit => '0');
SELECT is(remaining('posts'), '1 3 4', 'but a refused row does not cost a pass its one batch');

CALL refill();
CREATE TRIGGER sealed BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION seal('P0001');
SELECT is(purged('posts'), 4, 'a trigger on another event is no obstacle');
SELECT is(method, 'sweep', 'not even to a sweep') FROM last_pass;

-- Triggers that touch the rows of the pass
CALL refill();
CREATE TABLE old_posts (LIKE posts);
UPDATE posts SET at = t0() WHERE id = 4;
CREATE TRIGGER tidy BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION run_argument('DELETE FROM posts WHERE id = 4');
SELECT retention_add_policy('posts', name => 'move', time_column => 'at', expire_after => '30d', move_to => 'old_posts') \gset
SELECT is(purged('move') || '; ' || remaining('posts') || '; ' || remaining('old_posts'), '2; 1 4; 2 3', 'a move loses no row to a trigger');

CALL refill();
CREATE TABLE pages AS SELECT id FROM posts;
CREATE TRIGGER tidy BEFORE DELETE ON pages FOR EACH ROW EXECUTE FUNCTION run_argument('DELETE FROM files WHERE id = $1');
SELECT retention_add_related('posts', 'files', join_on => 'id'), retention_add_related('posts', 'pages', join_on => 'id') \gset
SELECT is(pass(), '4 8 0', 'a related row that a trigger deletes first is counted');

CALL refill(20);
CREATE TRIGGER touch AFTER DELETE ON posts FOR EACH ROW EXECUTE FUNCTION run_argument('UPDATE posts SET hidden = false WHERE id > $1');
SELECT retention_alter_policy('posts', batch_rows => 2) \gset
SELECT is(pass(), '20 0 0', 'rows that a trigger updates go in the same pass');

CALL refill();
CREATE FUNCTION overrule() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
CREATE TRIGGER overrule BEFORE UPDATE ON posts FOR EACH ROW WHEN (OLD.id = 2) EXECUTE FUNCTION overrule();
SELECT retention_add_policy('posts', name => 'hide', time_column => 'at', expire_after => '30d', archive_set => 'hidden = true') \gset
SELECT is(purged('hide'), 3, 'an archive that a trigger overrules is not counted');

-- Rows that a trigger brings within reach of a foreign key.  Posts 1 and 2 are due.
CREATE FUNCTION with_stray(command text, setup text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    taken int;
BEGIN
    CALL refill();
    DROP TABLE IF EXISTS chunks;
    UPDATE posts SET at = t0() WHERE id > 2;
    ALTER TABLE posts ADD parent int REFERENCES posts ON DELETE CASCADE;
    CREATE TABLE pages (id int, post int REFERENCES posts ON DELETE CASCADE, at timestamptz);
    INSERT INTO pages SELECT id, id, t0() FROM posts;
    ALTER TABLE files ADD PRIMARY KEY (id);
    CREATE TABLE chunks (file int REFERENCES files ON DELETE CASCADE);
    INSERT INTO chunks SELECT id FROM files, generate_series(1, 3);
    EXECUTE setup;
    EXECUTE format('CREATE TRIGGER stray BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id = 2) EXECUTE FUNCTION run_argument(%L)', command);
    taken := purged('posts');
    RETURN concat_ws('; ', taken, remaining('posts'), remaining('pages'),
                     remaining($q$last_audit WHERE reason = 'cascade'$q$, $q$relation || ':' || row_count$q$));
END $$;
SELECT is(with_stray('UPDATE posts SET parent = $1 WHERE id = 4'), '1; 2 3 4; 2 3 4; public.pages:1',
          'a fresh row that a trigger hangs under a due one keeps it');
SELECT matches(detail, '1 row refused.*foreign key delete rows of public.posts that must stay', 'and the pass says why') FROM last_pass;
SELECT is(with_stray('UPDATE pages SET post = $1 WHERE id = 4',
                     $$DELETE FROM pages WHERE id < 3; SELECT retention_add_policy('pages', time_column => 'at', expire_after => '1y')$$),
          '1; 2 3 4; 3 4; ', 'so does a row of a table that has its own policy');
SELECT is(with_stray('UPDATE pages SET post = $1 WHERE id = 4'), '2; 3 4; 3; public.pages:3', 'any other is audited with the cascade');
SELECT is(with_stray('DELETE FROM pages WHERE post = $1'), '2; 3 4; 3 4; public.pages:2', 'one that a trigger deletes first is audited once');
SELECT is(with_stray('DELETE FROM posts WHERE id = 3', 'UPDATE posts SET parent = 3 WHERE id = 4'), '2; ; ; public.pages:4 public.posts:2',
          'what a trigger deletes from the tables of the pass is audited, with all that it cascades to');
SELECT is(with_stray('DELETE FROM files WHERE id = $1'), '2; 3 4; 3 4; public.chunks:3 public.pages:2',
          'and elsewhere, what a foreign key takes');
SELECT is(with_stray('DO $d$BEGIN DELETE FROM posts WHERE id = 3; RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END$d$'),
          '2; 3 4; 3 4; public.pages:2', 'but not what it undoes');

CALL refill(6);
SELECT retention_alter_policy('posts', partition_by => 'at', batch_rows => 2), retention_hold('files', 'case', 'id = 6') \gset
CREATE TRIGGER tidy AFTER DELETE ON posts FOR EACH ROW EXECUTE FUNCTION run_argument('DELETE FROM files WHERE id = $1');
SELECT is(purged('posts'), 0, 'a held row that only the last slice reaches keeps the whole partition');

SELECT * FROM finish();
