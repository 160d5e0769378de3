-- With leaves to drop, row_limit ends a pass at the partition where it ends the dry run.
SELECT plan(3);

CREATE TABLE lake (day date) PARTITION BY RANGE (day);
CREATE TABLE lake_jan PARTITION OF lake FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
CREATE TABLE lake_feb PARTITION OF lake FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');
CREATE TABLE lake_rest PARTITION OF lake FOR VALUES FROM ('2020-03-01') TO (MAXVALUE);
CREATE INDEX ON lake (day);
INSERT INTO lake SELECT date '2020-01-15' FROM generate_series(1, 10);
INSERT INTO lake VALUES ('2020-02-15'), ('2020-02-15');
SELECT retention_add_policy('lake', partition_by => 'day', expire_after => '1 year') \gset

\set counts 'SELECT status, partition_count, row_count FROM retention_apply(''lake'', row_limit => 5'
SELECT results_eq(:'counts' || ', dry_run => true)', $$VALUES ('more', 1::bigint, 10::bigint)$$, 'the oldest partition reaches the limit');
SELECT results_eq(:'counts' || ')', $$VALUES ('more', 1::bigint, 10::bigint)$$, 'and the pass takes no other');
SELECT is(remaining('lake', 'day'), '2020-02-15', 'not even one whose leaf would fit');

SELECT * FROM finish();
