-- Before PostgreSQL 15, a row that changes its leaf is deleted as far as foreign keys can tell.
SELECT plan(1);

CREATE TABLE run (year integer PRIMARY KEY) PARTITION BY LIST (year);
CREATE TABLE run_2020 PARTITION OF run FOR VALUES IN (2020);
CREATE TABLE run_2021 PARTITION OF run FOR VALUES IN (2021);
CREATE TABLE note (year integer REFERENCES run ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO run VALUES (2021);
INSERT INTO note VALUES (2021);
DO $$
BEGIN
    PERFORM retention_add_policy('run', partition_by => 'year', archive_set => 'year = 2020');
    PERFORM retention_apply('run');
EXCEPTION WHEN feature_not_supported THEN
END $$;
SELECT is(remaining('note', 'year'), CASE WHEN current_setting('server_version_num')::integer < 150000 THEN '2021' ELSE '2020' END,
          'an archive across leaves loses no child');

SELECT * FROM finish();
