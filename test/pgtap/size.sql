-- The size rule.
\ir ../lib/agreement.sql
SELECT no_plan();

-- Run n of a dataset is 100 - n days old.  Ids are 100 dataset + run.
CREATE PROCEDURE refill(VARIADIC runs int[]) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS scores;
    CREATE TABLE scores AS
    SELECT 100 * dataset + run AS id, dataset, run, ago(100 - run - dataset / 10.0) AS at
    FROM generate_subscripts(runs, 1) dataset, generate_series(1, runs[dataset]) run, generate_series(1, 10);
    PERFORM retention_add_policy('scores', dataset_by => 'dataset', partition_by => 'run', time_column => 'at',
                                 max_total_rows => 80, batch_rows => 15);
END $$;

CALL refill(4, 3, 1);
CALL takes('scores', 'nothing', NULL, 'at the limit, nothing goes');
SELECT retention_alter_policy('scores', max_total_rows => 79) \gset
SELECT is(reasons('scores'), 'max_total_rows=10, not expired=70', 'above it, the reason is the option');
CALL takes('scores', 'partitions=1 rows=10', '102 103 104 201 202 203 301', 'it stops as soon as the total fits');

CALL refill(4, 3, 1);
UPDATE scores SET at = at - interval '1 year' WHERE dataset = 2;
SELECT retention_alter_policy('scores', max_total_rows => 79, shrink_to => 50) \gset
CALL takes('scores', 'partitions=3 rows=30', '102 103 104 203 301', 'each dataset gives one unit a round, oldest first');
SELECT retention_alter_policy('scores', max_total_rows => 1, shrink_to => 0) \gset
CALL takes('scores', 'partitions=2 rows=20', '104 203 301', 'but never its newest');

CALL refill(5, 3, 2);
SELECT retention_alter_policy('scores', shrink_to => 0, min_dataset_rows => 25) \gset
CALL takes('scores', 'partitions=4 rows=40', '104 105 202 203 301 302', 'a dataset gives while it has more than min_dataset_rows');

CALL refill(6, 4, 3);
SELECT retention_alter_policy('scores', shrink_to => 0, keep_last => 3, keep_if => 'id = 101') \gset
SELECT retention_hold('scores', 'audit', 'id = 102') \gset
CALL takes('scores', 'partitions=2 rows=20 skipped=10', '101 102 104 105 106 202 203 204 301 302 303', 'it takes only what nothing keeps');

CALL refill(5, 5);
SELECT retention_alter_policy('scores', shrink_to => 10, expire_after => '98 days 12 hours') \gset
CALL takes('scores', 'partitions=2 rows=20', '102 103 104 105 202 203 204 205', 'rows that go by age do not count towards the start');
SELECT retention_alter_policy('scores', max_total_rows => 59, shrink_to => 50, expire_after => '97 days 12 hours') \gset
SELECT is(reasons('scores'), 'expire_after=20, max_total_rows=10, not expired=50', 'the two rules share a pass');
CALL takes('scores', 'partitions=3 rows=30', '104 105 203 204 205', 'and its counts');

CALL refill(5, 5);
UPDATE scores SET at = NULL WHERE id = 201;
SELECT retention_set_override('scores', '{"dataset": 1}', forever => true) \gset
CALL takes('scores', 'partitions=2 rows=20 skipped=10', '101 102 103 104 105 201 204 205', 'undated units and those kept for ever count, and stay');

CALL refill(5, 5);
SELECT retention_alter_policy('scores', only_where => 'dataset = 2', max_total_rows => 40) \gset
CALL takes('scores', 'partitions=1 rows=10', NULL, 'the total is of the policy''s rows');

CREATE TABLE ring (id int PRIMARY KEY);
INSERT INTO ring SELECT generate_series(1, 9);
SELECT retention_add_policy('ring', max_total_rows => 8, shrink_to => 4, batch_rows => 2) \gset
CREATE TABLE pins AS SELECT 2 AS id;
ALTER TABLE pins ADD FOREIGN KEY (id) REFERENCES ring;
CALL takes('ring', 'rows=5 skipped=1', '2 7 8 9', 'rows go by key, and a referenced one is passed over');

CREATE TABLE heap AS SELECT n AS id, ago(9 - n / 2) AS at FROM generate_series(0, 7) n;
SELECT refuses($$SELECT retention_add_policy('heap', max_total_rows => 5)$$, 'max_total_rows.*primary key', 'it needs a time or a key');
SELECT retention_add_policy('heap', time_column => 'at', max_total_rows => 5) \gset
CALL takes('heap', 'rows=2', '2 3 4 5 6 7', 'rows that tie share the fate of the one that stays');

CREATE TABLE twins AS SELECT n AS id, ago(CASE WHEN n < 7 THEN 9 ELSE 1 END) AS at FROM generate_series(1, 7) n;
SELECT retention_add_policy('twins', time_column => 'at', keep_if => 'id IN (1, 6)', max_total_rows => 1, min_dataset_rows => 4) \gset
CALL takes('twins', 'nothing', '1 2 3 4 5 6 7', 'rows that tie all stay if the floor needs one of them');
SELECT retention_alter_policy('twins', min_dataset_rows => 3) \gset
CALL takes('twins', 'rows=4', '1 6 7', 'and go down to the floor beside those that keep_if keeps');

SELECT refuses($$SELECT retention_alter_policy('heap', shrink_to => 6)$$, 'shrink_to', 'shrink_to above the limit');
SELECT refuses($$SELECT retention_alter_policy('heap', max_total_rows => -1)$$, 'max_total_rows', 'a negative limit');
SELECT refuses($$SELECT retention_add_policy('pins', min_dataset_rows => 1)$$, 'min_dataset_rows needs max_total_rows', 'a floor without a limit');

CREATE TABLE letters AS SELECT n AS id, ago(CASE WHEN n <= 3 THEN 99 ELSE 20 END - n) AS at, 'text' AS body FROM generate_series(1, 20) n;
SELECT retention_add_policy('letters', time_column => 'at', expire_after => '30d', max_total_rows => 12, archive_set => 'body = NULL') \gset
CALL takes('letters', 'rows=8', NULL, 'an archive blanks the rows above the size');
CALL takes('letters', 'nothing', NULL, 'and no more in the next pass');
INSERT INTO letters VALUES (21, ago(-1), 'text');
CALL takes('letters', 'rows=1', NULL, 'until there are more');

SELECT * FROM finish();
