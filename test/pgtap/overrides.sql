-- Datasets with their own values, by call and from a query.
\ir ../lib/agreement.sql
SELECT no_plan();

-- Row 10 shop + n is 10 n days old.
CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS carts;
    CREATE TABLE carts AS SELECT 10 * shop + n AS id, nullif(shop, 5) AS shop, ago(10 * n) AS at
    FROM generate_series(1, 5) shop, generate_series(1, 3) n;
END $$;

CALL refill();
SELECT retention_add_policy('carts', dataset_by => 'shop', time_column => 'at', expire_after => '5d', keep_last => 1, batch_rows => 2) \gset
SELECT retention_set_override('carts', '{"shop": "1"}', expire_after => '25d'), retention_set_override('carts', '{"SHOP": 2}', keep_last => 2),
       retention_set_override('carts', '{"shop": 3}', keep_last => 0), retention_set_override('carts', '{"shop": null}', forever => true) \gset
SELECT is(reasons('carts'), 'expire_after=7, keep_last=3, not expired=2, override=3', 'forever shows as override');
CALL takes('carts', 'rows=7', '11 12 21 22 41 51 52 53', 'each dataset has its own values, and inherits the rest');
SELECT retention_set_override('carts', '{"shop": 1}', keep_last => 1), retention_remove_override('carts', '{"shop": null}') \gset
CALL takes('carts', 'rows=3', '11 21 22 41 51', 'an override can be replaced, under any spelling of its key, or removed');
SELECT count(*) AS changes FROM retention_audit WHERE action = 'policy' \gset
SELECT retention_set_override('carts', '{"shop": 1}', keep_last => 1), retention_remove_override('carts', '{"shop": null}') \gset
SELECT is(count(*), :changes::bigint, 'doing so again changes nothing') FROM retention_audit WHERE action = 'policy';

SELECT refuses(format('SELECT retention_set_override(''carts'', %s)', arguments), cause, description)
FROM (VALUES ($$'{"shpo": 1}', 1$$, 'shpo.*shop', 'an unknown key'), ($$'{}', 1$$, 'shop.*missing', 'a missing key'),
             ($$'{"shop": "one"}', 1$$, 'shop.*integer', 'a value of the wrong type'), ($$'[1]', 1$$, 'object', 'no object'),
             ($$NULL, 1$$, 'dataset', 'no key'), ($$'{"shop": 1}', -1$$, 'keep_last', 'a negative count'),
             ($$'{"shop": 1}', 2, forever => true$$, 'forever', 'forever with a count')) v (arguments, cause, description);

CALL refill();
SELECT retention_add_policy('carts', dataset_by => 'shop', partition_by => 'at', keep_last => 2) \gset
SELECT refuses($$SELECT retention_set_override('carts', '{"shop": 1}', keep_last => 0)$$, 'keep_last.*age', 'no floor and no age');
SELECT retention_set_override('carts', '{"shop": 1}', 0, '15d'), retention_set_override('carts', '{"shop": 2}', expire_after => '1y') \gset
CALL takes('carts', 'partitions=5 rows=5', '11 21 22 23 31 32 41 42 51 52', 'an override gives an age to a policy that has none');

CALL refill();
SELECT retention_add_policy('carts', dataset_by => 'shop', time_column => 'at') \gset
SELECT retention_set_override('carts', '{"shop": 1}', keep_last => 1), retention_set_override('carts', '{"shop": 2}', expire_after => '15d') \gset
CALL takes('carts', 'rows=4', '11 21 31 32 33 41 42 43 51 52 53', 'under a policy with no rule, only datasets with overrides lose rows');

-- From a query
CREATE TABLE plans (shop bigint, keep text);
INSERT INTO plans VALUES (1, 'P15D'), (1, '15 days'), (2, '30'), (3, '1d'), (3, '2d'), (4, NULL), (9, '1d');
CALL refill();
SELECT retention_add_policy('carts', dataset_by => 'shop', time_column => 'at', batch_rows => 1,
                            overrides_from => 'SELECT shop, keep AS expire_after FROM plans;') \gset
SELECT is(reasons('carts'), 'expire_after=2, not expired=7, override=6', 'an unreadable period, or two, keep their dataset');
CALL takes('carts', 'rows=2 skipped=6', '11 21 22 23 31 32 33 41 42 43 51 52 53', 'which is counted; one without a period does not expire');
SELECT retention_alter_policy('carts', expire_after => '25d') \gset
SELECT retention_set_override('carts', '{"shop": 3}', expire_after => '15d') \gset
CALL takes('carts', 'rows=4 skipped=3', '11 21 22 23 31 41 42 51 52', 'unless it inherits one; a call wins');
INSERT INTO plans VALUES (NULL, '1 day');
SELECT retention_set_override('carts', '{"shop": 2}', forever => true) \gset
CALL takes('carts', 'rows=2', '11 21 22 23 31 41 42', 'the query is read in each pass, and NULL is a dataset');

CALL refill();
CREATE SEQUENCE readings;
SELECT retention_add_policy('carts', dataset_by => 'shop', partition_by => 'at', keep_last => 1, batch_rows => 1, overrides_from =>
    $$SELECT shop, days * interval '1 day' AS expire_after FROM (VALUES (1, 1), (2, -1)) v (shop, days) WHERE (SELECT nextval('readings')) > 0$$) \gset
CALL retention_apply_batched('carts', t0());
SELECT is(remaining('carts'), '11 21 22 23 31 32 33 41 42 43 51 52 53', 'it is an expiring option, so keep_last is only a floor; a negative interval is unreadable');
SELECT is(last_value, 1::bigint, 'it is read once a pass') FROM readings;

SELECT refuses(format($$SELECT retention_alter_policy('carts', overrides_from => %L)$$, query), cause, description)
FROM (VALUES ('SELECT shop FROM plans', 'overrides_from.*expire_after', 'no period'),
             ('SELECT keep AS expire_after FROM plans', 'overrides_from.*shop', 'no key'),
             ('SELECT shop, 30 AS expire_after FROM plans', 'overrides_from.*interval', 'a number as the period'),
             ('SELECT * FROM nowhere', 'overrides_from', 'an unknown table'),
             ('SELECT shop, keep AS expire_after FROM plans; SELECT 1', 'overrides_from', 'two statements'),
             ('DELETE FROM plans RETURNING shop, keep AS expire_after', 'overrides_from', 'a statement that writes'),
             ('WITH d AS (DELETE FROM plans RETURNING *) SELECT shop, keep AS expire_after FROM d', 'overrides_from', 'a query that writes')) v (query, cause, description);
SELECT refuses($$SELECT retention_add_policy('plans', overrides_from => 'SELECT 1')$$, 'dataset_by', 'no datasets');

CREATE TABLE zones (id int, region varchar(2), day date, at timestamptz);
INSERT INTO zones VALUES (1, 'eu', '2026-01-02', ago(9)), (2, 'eu', '2026-02-01', ago(9));
SELECT retention_add_policy('zones', dataset_by => 'region, day', time_column => 'at', expire_after => '1d') \gset
SELECT refuses($$SELECT retention_set_override('zones', '{"region": "europe", "day": "2026-01-02"}', 1)$$, 'region', 'a key is not cut to fit');
SET DateStyle = 'SQL, DMY';
SELECT retention_set_override('zones', '{"region": "eu", "day": "2026-01-02"}', forever => true) \gset
RESET DateStyle;
CALL takes('zones', 'rows=1', '1', 'a key of two columns');

-- Many datasets
CREATE TABLE visits (tenant int, at timestamptz) WITH (autovacuum_enabled = off);
INSERT INTO visits SELECT tenant, ago(days) FROM generate_series(1, 100000) tenant, (VALUES (5), (50)) v (days);
CREATE INDEX ON visits (tenant, at);
ANALYZE visits;
SELECT retention_add_policy('visits', dataset_by => 'tenant', time_column => 'at', overrides_from =>
    $$SELECT tenant, CASE WHEN tenant % 10 = 0 THEN '30 days' ELSE '1 year' END AS expire_after FROM generate_series(1, 100000) tenant$$) \gset
CREATE VIEW reads AS SELECT seq_scan + idx_scan AS scans, seq_tup_read + idx_tup_fetch AS tuples
FROM pg_stat_xact_user_tables WHERE relid = 'visits'::regclass;
BEGIN;
SELECT * FROM reads \gset
SELECT is(applied('visits'), 'rows=10000', '100,000 datasets have their own periods');
SELECT cmp_ok(scans - :scans, '<', 1000::bigint, 'with no scan for each') FROM reads;
SELECT cmp_ok(tuples - :tuples, '<=', 600000::bigint, 'and few readings of the table') FROM reads;
COMMIT;

CREATE TABLE metered AS SELECT n AS id, 1 AS meter, ago(10) AS at FROM generate_series(1, 3) n;
SELECT retention_add_policy('metered', dataset_by => 'meter', time_column => 'at', expire_after => '1y',
                            overrides_from => $$SELECT unnest(ARRAY[1.4, 5e9, 'NaN']) AS meter, '1 day' AS expire_after$$) \gset
CALL takes('metered', 'nothing', '1 2 3', 'a key that the column cannot hold is not rounded to a dataset');
SELECT retention_alter_policy('metered', reset => 'overrides_from'), retention_set_override('metered', '{"meter": 1}', keep_last => 1) \gset
SELECT refuses($$SELECT retention_alter_policy('metered', reset => 'expire_after')$$, 'override.*keep_last.*replace',
               'an alter cannot leave an override''s keep_last as the only rule');

SELECT retention_add_policy('metered', name => 'bare', dataset_by => 'meter', time_column => 'at'),
       retention_set_override('bare', '{"meter": 1}', expire_after => '1d') \gset
SELECT matches(description, 'only what its overrides say', 'a policy whose only rule is an override says so')
FROM retention_policies WHERE policy = 'bare';

SELECT * FROM finish();
