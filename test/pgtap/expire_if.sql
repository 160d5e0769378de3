-- expire_if expires a unit when it is true for every one of its rows, dated or not.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION reasons(name text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(reason || '=' || n, ', ' ORDER BY reason)
    FROM (SELECT reason, sum(row_count) AS n FROM retention_preview(name) GROUP BY 1) r $$;

-- Orphans, without a time
CREATE TABLE paths (id) AS VALUES (1), (2), (3), (4);
CREATE TABLE files (path_id) AS VALUES (2);
SELECT retention_add_policy('paths', expire_if => 'NOT EXISTS (SELECT FROM files WHERE path_id = paths.id)', keep_if => 'id = 3') \gset
SELECT retention_hold('paths', 'case', 'id = 4') \gset
SELECT is(reasons('paths'), 'expire_if=1, hold=1, keep_if=1, not expired=1', 'the preview gives each reason');
SELECT is(purged('paths'), 1, 'an orphan goes');
SELECT is(remaining('paths'), '2 3 4', 'unless it is kept or held');
SELECT is(reason, 'expire_if', 'the audit names it') FROM retention_audit WHERE policy = 'paths' AND action = 'purge';
SELECT matches(description, 'once NOT EXISTS .* is true', 'so does the description') FROM retention_policies WHERE policy = 'paths';
SELECT matches(retention, '^purge if NOT EXISTS', 'and the inventory') FROM retention_artifacts WHERE policy = 'paths';
ALTER TABLE files DROP path_id, ADD path_id integer;
SELECT refuses($$SELECT purged('paths')$$, 'expire_if no longer means', 'a replaced column breaks it');

-- Beside an age
CREATE TABLE tokens (id, at, revoked) AS VALUES
    (1, timestamptz '2020-01-01', false), (2, t0(), true), (3, t0(), false), (4, t0(), NULL), (5, NULL, true), (6, NULL, false),
    (7, '9999-12-31', true), (8, '9999-12-31', false), (9, '1970-01-01Z', true), (10, '2020-01-01', true);
SELECT retention_add_policy('tokens', time_column => 'at', expire_after => '1 year', expire_if => ' REVOKED ') \gset
SELECT is(reasons('tokens'), 'expire_after=2, expire_if=4, far future=1, not expired=2, undated=1', 'either option expires a row');
SELECT is(purged('tokens'), 6, 'undated and far-future rows too');
SELECT is(remaining('tokens'), '3 4 6 8', 'NULL does not expire');
UPDATE tokens SET revoked = true;
SELECT retention_alter_policy('tokens', keep_last => 1) \gset
SELECT is(reasons('tokens'), 'far future=1, keep_last=2, undated=1', 'keep_last keeps what may be the newest');

-- Partitions
CREATE TABLE steps (run, id, at, done) AS VALUES
    (1, 1, t0(), true), (1, 2, t0(), true), (2, 3, t0(), true), (2, 4, t0(), NULL), (3, 5, NULL, true), (3, 6, t0(), true),
    (4, 7, '2020-01-01', false), (4, 8, '2020-01-01', true);
CREATE INDEX ON steps (run);
SELECT retention_add_policy('steps', partition_by => 'run', time_column => 'at', expire_after => '1 year', expire_if => 'done', batch_rows => 1) \gset
SELECT is(purged('steps'), 6, 'a partition goes when all its rows meet it, or by its age');
SELECT is(remaining('steps'), '3 4', 'one row that does not keeps it');
SELECT retention_add_policy('steps', partition_by => 'run', expire_if => 'run > 1', replace => true) \gset
SELECT retention_record_run('steps', '{"run": 9}') \gset
SELECT is(purged('steps'), 2, 'a condition on the key');
SELECT is(count(*), 1::bigint, 'a run without rows does not meet it') FROM retention_runs WHERE policy = 'steps';

-- A row or a partition that stops meeting it during the pass stays.
CREATE TABLE blobs AS SELECT n AS id, n AS run FROM generate_series(1, 3) n;
CREATE TABLE uses (id integer);
CREATE FUNCTION use_last() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO uses VALUES (3); RETURN NULL; END$$;
CREATE TRIGGER use_last AFTER DELETE ON blobs FOR EACH ROW EXECUTE FUNCTION use_last();
SELECT retention_add_policy('blobs', expire_if => 'id NOT IN (TABLE uses)', batch_rows => 1) \gset
SELECT is(purged('blobs'), 2, 'rows are judged again');
TRUNCATE uses;
INSERT INTO blobs VALUES (1, 1), (2, 2);
SELECT retention_add_policy('blobs', partition_by => 'run', expire_if => 'id NOT IN (TABLE uses)', batch_rows => 1, replace => true) \gset
SELECT is(purged('blobs'), 2, 'and so are partitions');
SELECT is(remaining('blobs'), '3', 'the one that is now used stays');

-- Archives, and leaves
CREATE TABLE people (id, note, gone) AS VALUES (1, 'a', true), (2, 'b', false), (3, NULL, true);
SELECT retention_add_policy('people', expire_if => 'gone', archive_set => 'note = NULL') \gset
SELECT is(purged('people') || '/' || purged('people') || '/' || remaining('people WHERE note IS NULL'), '1/0/1 3', 'an archive changes a row once');
CREATE TABLE logs (id integer, at timestamptz, spam boolean) PARTITION BY RANGE (at);
CREATE TABLE logs_old PARTITION OF logs FOR VALUES FROM ('2019-01-01') TO ('2020-01-01');
CREATE TABLE logs_new PARTITION OF logs FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
INSERT INTO logs VALUES (1, '2019-06-01', false), (2, t0(), true), (3, t0(), false);
SELECT retention_add_policy('logs', expire_after => '1 year', expire_if => 'spam') \gset
SELECT is(purged('logs'), 2, 'rows of a young leaf go');
SELECT is(to_regclass('logs_old'), NULL, 'and an old leaf is dropped');

-- Changes
SELECT retention_alter_policy('logs', expire_if => 'spam OR id > 2') \gset
SELECT is(state, 'waiting', 'a new condition waits') FROM retention_health WHERE policy = 'logs';
SELECT retention_resume('logs'), retention_alter_policy('logs', reset => 'expire_if') \gset
SELECT isnt(state, 'waiting', 'dropping it does not') FROM retention_health WHERE policy = 'logs';
ALTER TABLE people RENAME gone TO departed;
SELECT is(expire_if, 'departed', 'it follows a rename') FROM retention_policies WHERE policy = 'people';
SELECT refuses($$SELECT retention_alter_policy('paths', reset => 'expire_if')$$, 'left with keep_if', 'keep_if is not left alone');
SELECT refuses($$SELECT retention_alter_policy('logs', expire_if => 'spam', leaves => 'detach')$$, 'expire_if.*detach', 'detach deletes no row');
SELECT refuses($$SELECT retention_alter_policy('logs', expire_if => 'id')$$, 'expire_if', 'it must be a condition');
SELECT refuses($$SELECT retention_add_policy('files', only_where => 'path_id = 0', expire_after => '0 seconds')$$, 'use expire_if', 'a hint leads to it');

SELECT * FROM finish();
