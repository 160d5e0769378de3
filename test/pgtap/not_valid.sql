-- From PostgreSQL 18 on, a column that is NOT NULL may have NULLs.
SET client_min_messages = warning;
SELECT no_plan();

CREATE TABLE runs (run int, at timestamptz);
INSERT INTO runs VALUES (1, '2020-01-01'), (1, NULL), (2, '2020-01-01');
SELECT 'ALTER TABLE runs ADD CONSTRAINT dated NOT NULL at NOT VALID' WHERE current_setting('server_version_num')::int >= 180000 \gexec
SELECT retention_add_policy('runs', partition_by => 'run', time_column => 'at', expire_after => '1 day') \gset
SELECT purged('runs') \gset
SELECT is(remaining('runs', 'run'), '1', 'a partition with an undated row stays');

SELECT * FROM finish();
