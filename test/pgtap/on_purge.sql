-- on_purge runs one statement over the rows that a batch removes.
SELECT no_plan();

CREATE TABLE seen (id int, tag text);
CREATE FUNCTION fill(name text, layout text DEFAULT '') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE seen;
    EXECUTE format('CREATE TABLE %I (junk int, id int, at timestamptz, body text) %s', name, layout);
    EXECUTE format('ALTER TABLE %I DROP junk', name);
    IF layout <> '' THEN
        FOR n IN 1..6 LOOP
            EXECUTE format('CREATE TABLE %I PARTITION OF %I FOR VALUES FROM (%L) TO (%L)', name || n, name,
                           t0() - n * interval '10d', t0() - (n - 1) * interval '10d');
        END LOOP;
    END IF;
    EXECUTE format($q$INSERT INTO %I SELECT n, t0() - n * interval '10d', 'b' || n FROM generate_series(1, 6) n$q$, name);
END $$;
CREATE FUNCTION add(name text, statement text) RETURNS text
RETURN retention_add_policy(name::regclass, time_column => 'at', expire_after => '25d', on_purge => statement, replace => true);
CREATE FUNCTION seen() RETURNS text RETURN (SELECT string_agg(concat(id, tag), ' ' ORDER BY id, tag) FROM seen);
CREATE FUNCTION method() RETURNS text RETURN (SELECT method FROM retention_passes ORDER BY pass_id DESC LIMIT 1);

-- Each path
SELECT fill('swept'), add('swept', 'INSERT INTO seen SELECT id FROM purged; -- a comment') \gset
SELECT count(*) FROM retention_apply('swept', dry_run => true, as_of => t0()) \gset
SELECT is(seen(), NULL, 'a dry run does not run it');
SELECT is(purged('swept'), 4, 'a sweep takes its rows');
SELECT is(seen() || ' ' || method(), '3 4 5 6 sweep', 'and the statement sees each once');

SELECT fill('ranked') \gset
SELECT retention_add_policy('ranked', time_column => 'at', keep_last => 2, batch_rows => 3, on_purge => $$
    WITH renamed AS (SELECT a, c FROM purged p (a, b, c)) INSERT INTO seen TABLE renamed$$) \gset
SELECT purged('ranked') \gset
SELECT matches(seen() || ' ' || method(), '^3b3 4b4 5b5 6b6 batch', 'so it does in planned batches, with a WITH of its own');

SELECT fill('moved') \gset
CREATE TABLE cold (LIKE moved);
SELECT retention_add_policy('moved', time_column => 'at', expire_after => '45d', move_to => 'cold',
                            on_purge => $$INSERT INTO seen SELECT 0, to_jsonb(p) ->> 'body' FROM purged p$$) \gset
SELECT purged('moved') \gset
SELECT is(seen() || '/' || remaining('cold', 'body'), '0b5 0b6/b5 b6', 'a move takes it, and the whole row can be read');

SELECT fill('split', 'PARTITION BY RANGE (at)'), add('split', 'INSERT INTO seen SELECT id, body FROM purged') \gset
SELECT purged('split') \gset
SELECT is(seen(), '4b4 5b5 6b6', 'for a dropped leaf, purged is the leaf');
SELECT is(to_regclass('split6'), NULL, 'which is gone');

SELECT fill('thinned', 'PARTITION BY RANGE (at)') \gset
SELECT retention_add_policy('thinned', expire_after => '45d', keep_if => 'id < 0', on_purge => 'INSERT INTO thinned SELECT -id, at FROM purged') \gset
SELECT purged('thinned') \gset
SELECT is(remaining('thinned'), '-6 1 2 3 4 5', 'what it writes into a leaf is not dropped with that');

-- Related tables
SELECT fill('parent') \gset
ALTER TABLE parent ADD PRIMARY KEY (id);
CREATE TABLE child (parent int REFERENCES parent ON DELETE CASCADE, path text);
INSERT INTO child SELECT id, 'f' FROM parent;
SELECT retention_add_policy('parent', time_column => 'at', expire_after => '45d'),
       retention_add_related('parent', 'child', on_purge => 'INSERT INTO seen TABLE purged') \gset
SELECT purged('parent') \gset
SELECT is(seen(), '5f 6f', 'a related table has a statement of its own');
SELECT is(on_purge, 'INSERT INTO seen TABLE purged', 'which its view shows') FROM retention_related;
CREATE FUNCTION seal() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN IF OLD.id = 4 THEN RAISE 'sealed'; END IF; RETURN OLD; END$$;
CREATE TRIGGER seal AFTER DELETE ON parent FOR EACH ROW EXECUTE FUNCTION seal();
SELECT add('parent', 'INSERT INTO seen SELECT id FROM purged') \gset
SELECT definition FROM retention_policies WHERE policy = 'parent' \gset
SELECT retention_remove_policy('parent') \gset
SELECT lives_ok(:'definition', 'the definition recreates both');
SELECT purged('parent') \gset
SELECT is(seen(), '3f 3 5f 6f', 'neither sees a unit that a trigger refuses');

-- Failures
SELECT fill('failing') \gset
CREATE TABLE strict (id int CHECK (id <> 5), known int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION object(id int) RETURNS int LANGUAGE plpgsql AS $$BEGIN IF id = 5 THEN RAISE 'objection'; END IF; RETURN id; END$$;
SELECT refuses(format($$SELECT add('failing', %L); SELECT purged('failing')$$, statement), 'on_purge failed.*' || cause, description)
FROM (VALUES ('INSERT INTO strict SELECT id FROM purged', 'check', 'a constraint that refuses one row fails the pass'),
             ('INSERT INTO strict SELECT 1, id FROM purged', 'foreign key', 'so does a deferred key'),
             ('SELECT object(id) FROM purged', 'objection', 'and an exception')) v (statement, cause, description);
SELECT add('failing', 'SELECT 1 / (id - 5) FROM purged') \gset
SELECT refuses($$SELECT purged('failing')$$, 'division', 'a SELECT is run to its end');
SELECT is(status || ' ' || remaining('failing'), 'failed 1 2 3 4 5 6', 'and the batch is undone') FROM retention_apply('fail*');

-- Holds
SELECT fill('holding'), add('holding', 'DELETE FROM seen WHERE id IN (SELECT id FROM purged)') \gset
INSERT INTO seen SELECT id FROM holding;
SELECT retention_hold('seen', 'inquiry', 'id = 5') AS hold \gset
SELECT purged('holding') \gset
SELECT is(remaining('holding') || '/' || seen(), '1 2 5/1 2 5', 'a row stays if the statement would change a held row for it');
SELECT retention_release(:hold) \gset
SELECT fill('holding_leaves', 'PARTITION BY RANGE (at)'), add('holding_leaves', 'DELETE FROM seen WHERE id IN (SELECT id FROM purged)') \gset
INSERT INTO seen SELECT id FROM holding_leaves;
SELECT retention_hold('seen', 'inquiry', 'id = 5') AS hold \gset
SELECT purged('holding_leaves') \gset
SELECT is(remaining('holding_leaves') || '/' || seen(), '1 2 3 5/1 2 3 5', 'and so does its leaf');
SELECT retention_release(:hold) \gset

-- Checking and binding
SELECT refuses(format($$SELECT add('failing', %L)$$, statement), 'on_purge.*' || cause, format('%L is refused', statement))
FROM (VALUES ('SELECT 1; DROP TABLE seen', 'exactly one'), ('TRUNCATE seen', 'exactly one'), ('SELECT * INTO copy FROM purged', 'exactly one'),
             (' ', 'empty'), (';', 'exactly one'), ('SELECT nothing FROM purged', 'nothing'), ('SELECT 1 /*', 'comment'), ('SELECT $1', 'parameter'),
             ('DELETE FROM purged', 'purged'), ('WITH purged AS (SELECT) TABLE purged', 'purged')) v (statement, cause);
SELECT refuses($$SELECT retention_add_policy('failing', name => 'x', time_column => 'at', expire_after => '1d', archive_set => 'body = NULL',
                                             on_purge => 'SELECT 1')$$, 'on_purge.*archive_set', 'an archive refuses it');
SELECT refuses($$SELECT retention_alter_policy(retention_drop_table_after('cold'), on_purge => 'SELECT 1')$$, 'on_purge.*TTL', 'and a TTL');
SELECT refuses($$SELECT retention_alter_policy('failing', undo_for => '1d')$$, 'on_purge', 'undo_for could not take it back');
SELECT refuses($$SELECT retention_alter_policy('parent', undo_for => '1d', reset => 'on_purge')$$, 'on_purge', 'nor that of a related table');
CREATE EXTENSION postgres_fdw;
CREATE SERVER elsewhere FOREIGN DATA WRAPPER postgres_fdw;
CREATE FOREIGN TABLE far (id int, at timestamptz) SERVER elsewhere;
SELECT refuses($$SELECT add('far', 'SELECT 1')$$, 'on_purge.*foreign', 'and a foreign table');
SELECT refuses($$SELECT add('failing', 'INSERT INTO far SELECT id FROM purged')$$, 'on_purge.*foreign', 'which it may not write either');

SELECT add('failing', 'INSERT INTO seen SELECT id FROM purged') \gset
ALTER TABLE seen RENAME TO seen_before;
CREATE TABLE seen (id int);
SELECT refuses($$SELECT purged('failing')$$, 'on_purge no longer means', 'another table under the same name breaks the policy');
SELECT retention_alter_policy('failing') \gset
ALTER TABLE failing RENAME id TO old_id;
ALTER TABLE failing ADD id int;
SELECT refuses($$SELECT purged('failing')$$, 'on_purge no longer means', 'and so does another column');

CREATE TABLE sums (a int UNIQUE, b int, c int);
SELECT refuses(format($$SELECT add('failing', %L); ALTER TABLE sums DROP b, ADD b int; SELECT purged('failing')$$, statement),
               'on_purge no longer means', 'and another written column: ' || statement)
FROM unnest(ARRAY['INSERT INTO sums SELECT old_id, 1 FROM purged', 'INSERT INTO sums (b, c) SELECT 1, 2', 'UPDATE sums SET b = 1',
                  'INSERT INTO sums (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1',
                  CASE WHEN current_setting('server_version_num')::int >= 150000
                       THEN 'MERGE INTO sums USING purged ON false WHEN NOT MATCHED THEN INSERT (b) VALUES (1)' END]) statement
WHERE statement IS NOT NULL;
SELECT add('failing', 'INSERT INTO sums (b, c) SELECT 1, 2') \gset
ALTER TABLE sums RENAME b TO spare;
ALTER TABLE sums RENAME c TO b;
ALTER TABLE sums RENAME spare TO c;
SELECT refuses($$SELECT purged('failing')$$, 'on_purge no longer means', 'and two written columns that exchange their names');

SELECT fill('copied') \gset
CREATE TABLE copies (LIKE copied);
SELECT add('copied', 'INSERT INTO copies SELECT * FROM purged') \gset
ALTER TABLE copied ADD extra text;
ALTER TABLE copies ADD extra text;
SELECT is(purged('copied'), 4, 'a * may grow with both tables');
ALTER TABLE copied DROP body;
SELECT refuses($$SELECT purged('copied')$$, 'on_purge no longer means', 'but not shift into other columns');

SELECT fill('growing') \gset
CREATE FUNCTION label(growing) RETURNS text IMMUTABLE RETURN $1.body;
SELECT add('growing', 'INSERT INTO seen SELECT length(label(p)) FROM purged p') \gset
ALTER TABLE growing ADD extra int;
SELECT is(purged('growing'), 4, 'a new column does not break a statement that reads the whole row');
SELECT retention_alter_policy('growing', stop_above_percent => 12.5::float8, reset => 'on_purge') \gset
SELECT ok(on_purge IS NULL AND stop_above_percent = 12.5, 'it can be reset, and a share may be a float')
FROM retention_policies WHERE policy = 'growing';

CREATE ROLE on_purge_owner;
SELECT retention_remove_policy('failing') \gset
ALTER TABLE failing OWNER TO on_purge_owner;
CREATE TABLE runners (name text);
SELECT refuses($$SELECT add('failing', 'INSERT INTO runners VALUES (current_user)')$$, 'on_purge.*permission', 'the owner needs the rights');
GRANT INSERT ON runners TO on_purge_owner;
SELECT add('failing', 'INSERT INTO runners VALUES (current_user)'), purged('failing') \gset
SELECT is(remaining('runners', 'name'), 'on_purge_owner', 'and runs it');
DROP OWNED BY on_purge_owner;
DROP ROLE on_purge_owner;

SELECT * FROM finish();
