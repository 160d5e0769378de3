-- retention_ingest in its modes.
SET client_min_messages = error;
SELECT no_plan();

-- "run/rows"
CREATE FUNCTION ingest(policy text, source text, mode text DEFAULT 'append', col text DEFAULT NULL,
                       dataset jsonb DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT run_id || '/' || row_count FROM retention_ingest(policy, source, mode, col, dataset)
$$;

-- Append, and what a source may look like
CREATE TABLE loads (run int, id int CHECK (id > 0), "Note" text DEFAULT 'none', day date);
SELECT retention_add_policy('loads', partition_by => 'run', keep_last => 2) \gset
SELECT is(ingest('loads', $$SELECT 'x' AS "Note", 1 AS id$$), '1/1', 'columns are matched by name');
SELECT is(ingest('loads', E' SELECT 2::bigint AS id; -- done', ' Append '), '2/1', 'a semicolon and a comment');
SELECT is(ingest('loads', $$SELECT '3' AS id, NULL AS day ORDER BY random() -- open$$), '3/1', 'text is read into any type');
CREATE TEMP TABLE staging AS SELECT 4 AS id;
SELECT is(ingest('loads', 'TABLE staging'), '4/1', 'a temporary table');
SELECT is(remaining('loads', 'concat(run, id, "Note")'), '11x 22none 33none 44none', 'append only adds');
SELECT is(ingest('loads', 'SELECT 1 AS id WHERE false'), '5/0', 'an empty run');
SELECT is(purged('loads'), 3, 'the rule makes it a sliding window');

SELECT refuses($$SELECT ingest('loads', 'TABLE staging', 'upsert')$$, 'upsert.*append.*replace.*incremental', 'an unknown mode');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging', NULL)$$, 'mode must not', 'no mode');
SELECT refuses($$SELECT ingest('loads', NULL)$$, 'source must not', 'no source');
SELECT refuses($$SELECT ingest('loads', 'SELECT 1 AS id, 2 AS extra')$$, 'extra', 'a column that the table lacks');
SELECT refuses($$SELECT ingest('loads', 'SELECT 1 AS id, 2 AS id')$$, '"id" twice', 'a column twice');
SELECT refuses($$SELECT ingest('loads', 'SELECT 1 AS run')$$, '"run".*run number', 'the run column');
SELECT refuses($$SELECT ingest('loads', 'SELECT now() AS id')$$, '"id".*timestamp.*integer', 'a wrong type');
SELECT refuses($$SELECT ingest('loads', 'SELECT')$$, 'no column', 'no column');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging; DROP TABLE staging')$$, 'source.*one query', 'two statements');
SELECT refuses($$SELECT ingest('loads', 'DELETE FROM staging RETURNING id')$$, 'source.*one query', 'a change');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging', 'incremental')$$, 'incremental_column', 'no incremental column');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging', 'append', 'id')$$, 'incremental_column.*append', 'one without its mode');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging', 'incremental', 'day')$$, 'does not return.*day', 'one that the source lacks');
SELECT refuses($$SELECT ingest('loads', 'TABLE staging', dataset => '{"a": 1}')$$, 'dataset', 'a dataset without dataset_by');
SELECT refuses($$SELECT ingest('loads', 'VALUES (1)')$$, 'column1', 'unnamed columns');
SELECT refuses($$SELECT ingest('loads', 'SELECT -1 AS id', 'replace')$$, 'check constraint', 'a row that does not fit');
SELECT is(remaining('loads'), '4', 'none of that changed the table');
SELECT is(ingest('loads', 'TABLE staging'), '6/1', 'or used a number');

-- Run numbers
INSERT INTO loads VALUES (10, 10);
SELECT is(ingest('loads', 'TABLE staging'), '11/1', 'above a run in the table');
SELECT retention_record_run('loads', '{"run": 20}') \gset
SELECT is(ingest('loads', 'TABLE staging'), '21/1', 'above a recorded one');
CREATE TABLE aged (run smallint, at timestamptz);
INSERT INTO aged VALUES (7, '2000-01-01');
SELECT retention_add_policy('aged', partition_by => 'run', time_column => 'at', expire_after => '1 day') \gset
SELECT purged('aged') \gset
SELECT is(ingest('aged', $$SELECT '2000-01-01' AS at$$), '8/1', 'above one that was purged');
INSERT INTO aged VALUES (32766, '2000-01-01');
SELECT purged('aged') \gset
SELECT is(ingest('aged', 'SELECT now() AS at'), '32767/1', 'also between ingests');
SELECT refuses($$SELECT ingest('aged', 'SELECT now() AS at')$$, '"run" cannot hold', 'numbers do not wrap');
DELETE FROM aged;
SELECT retention_remove_policy('aged'), retention_add_policy('aged', partition_by => 'run', name => 'again') \gset
SELECT is(ingest('again', 'SELECT now() AS at'), '32767/1', 'a new policy knows what the table has lost');
DROP TABLE aged;
CREATE TABLE aged (run int, at timestamptz);
SELECT retention_add_policy('aged', partition_by => 'run') \gset
SELECT is(ingest('aged', 'SELECT now() AS at'), '1/1', 'a new table of the same name starts afresh');

CREATE TABLE daily (day date, dt int, n int);
SELECT retention_add_policy('daily', partition_by => 'day', name => 'by_day'),
       retention_add_policy('daily', partition_by => 'dt', time_format => 'epoch', name => 'by_dt') \gset
SELECT refuses($$SELECT ingest('by_day', 'SELECT 1 AS n')$$, 'integer.*day', 'a date is no run number');
SELECT refuses($$SELECT ingest('by_dt', 'SELECT 1 AS n')$$, 'dt.*holds a time', 'nor is an epoch');

-- Datasets, and replace
CREATE TABLE shops (shop text, run bigint, id int);
CREATE TABLE notes (shop text, run bigint);
SELECT retention_add_policy('shops', dataset_by => 'shop', partition_by => 'run', keep_last => 9) \gset
SELECT retention_add_related('shops', 'notes') \gset
\set north '''{"shop": "o''''north"}'''
SELECT is(ingest('shops', 'SELECT 1 AS id', dataset => :north), '1/1', 'the dataset is filled in');
SELECT is(ingest('shops', $$SELECT 2 AS id, 'o''north' AS shop$$, dataset => :north), '2/1', 'or given by the source');
SELECT is(ingest('shops', 'SELECT 3 AS id', dataset => '{"shop": null}'), '1/1', 'each has its own numbers');
SELECT refuses($$SELECT ingest('shops', 'SELECT 1 AS id')$$, 'dataset must give shop', 'no dataset');
SELECT refuses($$SELECT ingest('shops', 'SELECT ''b'' AS shop', dataset => '{"shop": "a"}')$$, 'not of dataset', 'a stray row');
INSERT INTO notes VALUES ('o''north', 1), ('o''north', 2);
SELECT retention_hold('shops', 'audit', 'id = 2') AS hold \gset
SELECT is(ingest('shops', 'SELECT 4 AS id', 'replace', dataset => :north), '3/1', 'replace');
SELECT is(remaining('shops'), '2 3 4', 'spares held runs and other datasets, whatever keep_last says');
SELECT is(remaining('notes', 'run'), '2', 'takes related rows');
SELECT results_eq($$SELECT relation, partition_key, row_count FROM retention_audit
                    WHERE policy = 'shops' AND action = 'purge' ORDER BY 1$$,
                  $$VALUES ('public.notes', '{"run": 1}'::jsonb, 1::bigint), ('public.shops', '{"run": 1}', 1)$$, 'and is audited');
SELECT is_empty($$SELECT FROM _retention.policy_status WHERE policy = 'shops' AND last_started_at IS NOT NULL$$,
                'but does not put off the policy''s own pass');
SELECT retention_release(:hold) \gset
SELECT retention_set_override('shops', '{"shop": null}', forever => true) \gset
SELECT ingest('shops', 'SELECT 5 AS id', 'replace', dataset => '{"shop": null}') \gset
SELECT is(ingest('shops', 'SELECT 0 AS id WHERE false', 'replace', dataset => :north), '4/0', 'replace by nothing');
SELECT is(remaining('shops'), '3 5', 'empties the dataset; one that is kept forever loses nothing');
SELECT is(count(*), 1::bigint, 'the earlier runs are forgotten') FROM retention_runs WHERE dataset_key = :north;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT refuses(format($$SELECT ingest('shops', 'SELECT 1 AS id', 'replace', dataset => %L)$$, :north), 'READ COMMITTED',
               'no replace under a snapshot that could miss a hold');
COMMIT;
SELECT retention_pause('shops') \gset
SELECT refuses(format($$SELECT ingest('shops', 'SELECT 1 AS id', 'replace', dataset => %L)$$, :north), 'paused', 'no replace while paused');
SELECT is(ingest('shops', 'SELECT 6 AS id', dataset => :north), '5/1', 'but append works');
CREATE TABLE results (run int, id int);
SELECT retention_add_policy('results', partition_by => 'run', export_only => true),
       retention_add_policy('results', partition_by => 'run', keep_last => 1, archive_set => 'id = 0', name => 'blank') \gset
SELECT refuses($$SELECT ingest('results', 'SELECT 1 AS id', 'replace')$$, 'export_only', 'nor before an export');
SELECT refuses($$SELECT ingest('blank', 'SELECT 1 AS id', 'replace')$$, 'archive_set', 'nor under an archive');

-- Replace under a policy that moves
CREATE TABLE quotes (market text, run int, id int);
CREATE TABLE old_quotes (id int CHECK (id <> 7), run int, market text);
CREATE TABLE remarks (market text, run int);
CREATE TABLE old_remarks (LIKE remarks);
SELECT retention_add_policy('quotes', dataset_by => 'market', partition_by => 'run', keep_last => 9, move_to => 'old_quotes') \gset
SELECT retention_add_related('quotes', 'remarks', move_to => 'old_remarks') \gset
\set east '''{"market": "east"}'''
SELECT ingest('quotes', 'SELECT generate_series(1, 2) AS id', dataset => :east), ingest('quotes', 'SELECT 3 AS id', dataset => :east),
       ingest('quotes', 'SELECT 4 AS id', dataset => '{"market": "west"}') \gset
INSERT INTO remarks VALUES ('east', 1), ('east', 2), ('west', 1);
SELECT retention_hold('quotes', 'audit', 'id = 3') \gset
SELECT is(ingest('quotes', 'SELECT 5 AS id', 'replace', dataset => :east), '3/1', 'replace under move_to');
SELECT is(remaining('quotes'), '3 4 5', 'leaves the new run, the held one and other datasets');
SELECT results_eq('SELECT market, run, id FROM old_quotes ORDER BY id', $$VALUES ('east', 1, 1), ('east', 1, 2)$$,
                  'moves each other row once');
SELECT is(remaining('remarks', 'market || run') || ', ' || remaining('old_remarks', 'market || run'), 'east2 west1, east1',
          'and its related rows to their own target');
SELECT results_eq($$SELECT relation, action, partition_key, target #>> '{}', row_count FROM retention_audit
                    WHERE policy = 'quotes' AND row_count > 0 ORDER BY 1$$,
                  $$VALUES ('public.quotes', 'move', '{"run": 1}'::jsonb, 'public.old_quotes', 2::bigint),
                           ('public.remarks', 'move', '{"run": 1}', 'public.old_remarks', 1)$$, 'is audited as a move');
SELECT ingest('quotes', 'SELECT generate_series(6, 7) AS id', dataset => :east) \gset
SELECT ingest('quotes', 'SELECT 8 AS id', 'replace', dataset => :east) \gset
SELECT is(remaining('quotes') || ', ' || remaining('old_quotes'), '3 4 6 7 8, 1 2 5', 'a run that the target refuses stays whole');

-- Incremental
CREATE TABLE feed (id int, at timestamptz);
CREATE TABLE copy (run int, id int, at timestamptz(0));
INSERT INTO feed VALUES (1, '2026-02-01 10:00:00.1+00'), (2, '2026-02-03 10:00:00.2+00'), (NULL, NULL);
INSERT INTO copy VALUES (1, 1, '2026-02-01 10:00:01+00');
SELECT retention_add_policy('copy', partition_by => 'run', keep_last => 1) \gset
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Kolkata';
SELECT is(ingest('copy', 'TABLE feed', 'incremental', 'AT'), '2/1', 'it starts above what the table has, and skips NULL');
RESET DateStyle;
RESET TimeZone;
SELECT is(ingest('copy', 'TABLE feed', 'incremental', 'at'), '3/0', 'the mark is exact, whatever the table or the settings round');
SELECT is(purged('copy'), 2, 'after a purge');
SELECT retention_add_policy('copy', partition_by => 'run', keep_last => 2, replace => true) \gset
ALTER TABLE copy RENAME at TO stamp;
ALTER TABLE feed RENAME at TO stamp;
INSERT INTO feed VALUES (3, '2026-02-03 10:00:00.200001+00');
SELECT is(ingest('copy', 'TABLE feed', 'incremental', 'stamp'), '4/1', 'a new definition and a rename, it still stands');
INSERT INTO feed VALUES (4, '2026-03-01');
SELECT ingest('copy', 'SELECT * FROM feed WHERE id = 4', 'replace'), ingest('copy', 'SELECT * FROM feed WHERE id = 1') \gset
SELECT is(ingest('copy', 'TABLE feed', 'incremental', 'stamp'), '7/0', 'other modes raise it, and never lower it');

-- Rows that share the mark's value
CREATE TABLE diary (id int, day date, doc json);
CREATE TABLE pages (shop int, run int, id bigint, day date, doc json);
SELECT retention_add_policy('pages', dataset_by => 'shop', partition_by => 'run', keep_last => 1) \gset
CREATE FUNCTION by_day(shop int DEFAULT 1) RETURNS text LANGUAGE sql
RETURN ingest('pages', 'TABLE diary', 'incremental', 'day', jsonb_build_object('shop', shop));
INSERT INTO diary VALUES (1, '2026-02-01'), (2, '2026-02-02');
SELECT by_day() \gset
INSERT INTO diary VALUES (2, '2026-02-02'), (3, '2026-02-02');
SELECT by_day(2) \gset
SELECT is(by_day(), '2/2', 'later rows with the same value are taken, even a twin');
SELECT is(by_day(), '3/0', 'once');
INSERT INTO diary VALUES (4, '2026-02-02'), (5, '2026-02-03');
SELECT is(by_day(), '4/2', 'also beside newer ones');
SELECT is(string_agg(id::text, ' ' ORDER BY id), '1 2 2 3 4 5', 'so the table has each row of the source') FROM pages WHERE shop = 1;
UPDATE diary SET doc = '1';
SELECT is(by_day(), '5/0', 'a changed row is not a new one');
SELECT purged('pages') \gset
SELECT is(by_day(), '6/0', 'nor is a purged one');
INSERT INTO diary VALUES (6, '2026-02-03');
SELECT refuses('SELECT by_day()', 'cannot tell which rows with day = 2026-02-03 are new', 'where those cannot be told apart, it says so');
SELECT ingest('pages', 'SELECT * FROM diary WHERE id = 6', dataset => '{"shop": 1}') \gset
SELECT is(by_day(), '8/0', 'and goes on once they are appended');
UPDATE _retention.ingest SET marks = '{"day": "2026-02-03"}' WHERE policy = 'pages';
SELECT is(by_day(), '9/0', 'a mark of 1.0 has no count, and takes nothing twice');
INSERT INTO diary VALUES (7, 'infinity'), (8, '9999-12-31');
SELECT refuses('SELECT by_day()', 'incremental_column "day" is infinity', 'a value that no later row would be above');
SELECT is(ingest('pages', 'SELECT * FROM diary WHERE id > 6', dataset => '{"shop": 1}'), '10/2', 'can be appended');
DELETE FROM diary WHERE id > 6;
INSERT INTO diary VALUES (9, '2026-02-04');
SELECT is(by_day(), '11/1', 'and does not become the mark');
UPDATE _retention.ingest SET marks = '{"day": "infinity"}' WHERE policy = 'pages';
INSERT INTO diary VALUES (10, '2026-02-05');
SELECT is(by_day(), '12/1', 'such a mark of 1.0 gives way to what the table has');

CREATE TABLE texts (tenant int, run int, id int, doc json);
SELECT retention_add_policy('texts', dataset_by => 'tenant', partition_by => 'run') \gset
SELECT ingest('texts', $$SELECT '9' AS id$$, 'incremental', 'id', '{"tenant": 1}') \gset
ALTER TABLE texts RENAME tenant TO client;
SELECT is(ingest('texts', $$SELECT unnest('{9,10}'::text[]) AS id$$, 'incremental', 'id', '{"client": "1"}'), '2/1',
          'text is compared in the type of its column');
SELECT is(ingest('texts', 'SELECT 1 AS id', 'incremental', 'id', '{"client": 2}'), '1/1', 'each dataset has its own mark');
SELECT is(count(*), 2::bigint, 'which follows a renamed dataset column') FROM _retention.ingest WHERE dataset_key ? 'client';
SELECT refuses($$SELECT ingest('texts', 'SELECT ''1''::json AS doc', 'incremental', 'doc', '{"client": 1}')$$,
               'doc.*cannot be sorted', 'a column without an order');
DROP TABLE texts;
SELECT is_empty($$SELECT FROM _retention.ingest WHERE policy = 'texts'$$, 'marks go with their policy');

-- Rights
CREATE ROLE analyst;
CREATE TABLE mine (run int, who text);
ALTER TABLE mine OWNER TO analyst;
SELECT retention_add_policy('mine', partition_by => 'run') \gset
SELECT ingest('mine', 'SELECT current_user AS who') \gset
SELECT is(remaining('mine', 'who'), current_user::text, 'the source runs as the caller, not the owner');
CREATE TABLE guarded AS SELECT unnest('{analyst,other}'::text[]) AS who;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON guarded USING (who = current_user);
GRANT SELECT ON guarded TO analyst;
SET ROLE analyst;
SELECT is(ingest('mine', 'TABLE guarded', 'replace'), '2/1', 'under row security');
SELECT refuses($$SELECT ingest('mine', 'SELECT id::text AS who FROM feed')$$, 'permission denied', 'with the caller''s privileges');
SELECT refuses($$SELECT ingest('loads', 'SELECT 1 AS id')$$, 'owner', 'into the caller''s tables');
RESET ROLE;

-- A CSV file, and another database
SELECT current_setting('data_directory') || '/prices.csv' AS csv,
       split_part(current_setting('unix_socket_directories'), ',', 1) AS socket,
       current_setting('port') AS port, current_database() AS home \gset
COPY (VALUES (1, 'a,b'), (2, NULL)) TO :'csv' (FORMAT csv, HEADER);
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE price_file (id text, "Note" text) SERVER files OPTIONS (filename :'csv', format 'csv', header 'true');
SELECT is(ingest('loads', 'TABLE price_file', 'replace'), '22/2', 'a CSV file');
SELECT is(remaining('loads', 'id || "Note"'), '1a,b NULL', 'replaces the data');

CREATE DATABASE shop;
CREATE EXTENSION postgres_fdw;
CREATE SERVER shop FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'socket', port :'port', dbname 'shop');
CREATE USER MAPPING FOR CURRENT_USER SERVER shop;
CREATE FOREIGN TABLE remote_databases (id oid OPTIONS (column_name 'oid'), name name OPTIONS (column_name 'datname'))
    SERVER shop OPTIONS (schema_name 'pg_catalog', table_name 'pg_database');
CREATE TABLE databases (run int, id oid, name text);
SELECT retention_add_policy('databases', partition_by => 'run') \gset
SELECT is(ingest('databases', 'TABLE remote_databases', 'incremental', 'id'), '1/' || count(*), 'another database') FROM pg_database;
CREATE DATABASE latest;
SELECT is(ingest('databases', 'TABLE remote_databases', 'incremental', 'id'), '2/1', 'gives only what is new');

SELECT * FROM finish();
