-- From PostgreSQL 18 on, a column that is NOT NULL may have NULLs.
SET client_min_messages = warning;
SELECT no_plan();

CREATE TABLE runs (run int, at timestamptz);
INSERT INTO runs VALUES (1, '2020-01-01'), (1, NULL), (2, '2020-01-01');
SELECT 'ALTER TABLE runs ADD CONSTRAINT dated NOT NULL at NOT VALID' WHERE current_setting('server_version_num')::int >= 180000 \gexec
SELECT retention_add_policy('runs', partition_by => 'run', time_column => 'at', expire_after => '1 day') \gset
SELECT results_eq($$SELECT reason FROM retention_preview('runs') WHERE partition_key = '{"run": 1}'$$, $$VALUES ('undated')$$,
                  'a row without a time makes its partition undated');
SELECT purged('runs') \gset
SELECT is(remaining('runs', 'run'), '1', 'a partition with an undated row stays');

CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
INSERT INTO events VALUES (1, NULL), (2, '2020-01-01'), (3, '2021-01-01');
SELECT 'ALTER TABLE events ADD CONSTRAINT dated NOT NULL at NOT VALID' WHERE current_setting('server_version_num')::int >= 180000 \gexec
SELECT retention_add_policy('events', time_column => 'at', expire_after => '1 day') \gset
SELECT results_eq($$SELECT row_count, skipped_count FROM retention_apply('events')$$, 'VALUES (2::bigint, 1::bigint)',
                  'an undated row is counted');

SELECT * FROM finish();
