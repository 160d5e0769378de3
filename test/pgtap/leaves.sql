-- A purge removes whole leaves where the range key is its time.
\ir ../lib/agreement.sql
SET TimeZone = 'UTC';
SELECT no_plan();

CREATE FUNCTION leaves(parent regclass DEFAULT 'pg_class') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(substring(relid::text FROM '_(.*)'), ' ' ORDER BY relid::text COLLATE "C")
    FROM pg_partition_tree(CASE parent WHEN 'pg_class'::regclass THEN to_regclass('hits') ELSE parent END) WHERE level > 0
$$;

-- A leaf a month; row 100 month + day is of that date.  The cutoff of 100 days is 22 March.
CREATE PROCEDURE refill(type text DEFAULT 'timestamptz') LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS hits, hits_1, hits_2 CASCADE;
    EXECUTE format('CREATE TABLE hits (id int, at %s, site int DEFAULT 1) PARTITION BY RANGE (at)', type);
    FOR month IN 1..4 LOOP
        EXECUTE format('CREATE TABLE hits_%s PARTITION OF hits FOR VALUES FROM (%L) TO (%L)', month, make_date(2026, month, 1), make_date(2026, month + 1, 1));
    END LOOP;
    INSERT INTO hits SELECT 100 * month + day, make_date(2026, month, day) FROM generate_series(1, 4) month, (VALUES (1), (28)) v (day);
    PERFORM retention_add_policy('hits', expire_after => '100d', batch_rows => 1);
END $$;

CALL refill();
SELECT is(reasons('hits'), 'expire_after=4, leaf waits=1, not expired=3', 'the range key is the time, and a leaf waits until all of it has expired');
CALL takes('hits', 'rows=4', '301 328 401 428', 'the rows of dropped leaves are counted');
SELECT is(leaves(), '3 4', 'they are gone');
SELECT results_eq('SELECT relation, action FROM last_audit', $$VALUES ('public.hits', 'purge')$$, 'and audited as a purge of the policy''s table');
SELECT retention_alter_policy('hits', expire_after => '90 days 12:00:00.000001') \gset
CALL takes('hits', 'nothing', NULL, 'a leaf waits to the last microsecond');
SELECT retention_alter_policy('hits', expire_after => '90 days 12:00:00') \gset
CALL takes('hits', 'rows=2', '401 428', 'and goes when its upper bound is at the cutoff; the next one still waits');
SELECT retention_alter_policy('hits', expire_after => '40d') \gset
CALL takes('hits', 'rows=2', '', 'the newest leaf is emptied');
SELECT is(leaves(), '4', 'and never dropped');

CALL refill('date');
SELECT retention_alter_policy('hits', leaves => 'Detach') \gset
CALL takes('hits', 'rows=4', '301 328 401 428', 'detach');
SELECT is(remaining('hits_2'), '201 228', 'leaves the rows behind in a table');
SELECT retention_alter_policy('hits', leaves => 'delete_rows', expire_after => '89d') \gset
CALL takes('hits', 'rows=3', '428', 'delete_rows does not wait');
SELECT is(leaves(), '3 4', 'and drops nothing');

CALL refill('timestamp');
SELECT retention_alter_policy('hits', keep_if => 'id = 101', only_where => 'id <> 228') \gset
CALL takes('hits', 'rows=2', '101 228 301 328 401 428', 'a leaf with a row that is kept, or is not the policy''s, loses its other rows');
CALL refill();
SELECT retention_alter_policy('hits', keep_last => 5) \gset
CALL takes('hits', 'rows=3', '228 301 328 401 428', 'keep_last counts across leaves');
SELECT is(leaves(), '2 3 4', 'and those that it leaves nothing of are dropped');
CALL refill('date');
SELECT retention_alter_policy('hits', partition_by => 'at') \gset
CALL takes('hits', 'partitions=4 rows=4', '301 328 401 428', 'virtual partitions within leaves');
SELECT is(leaves() || ', ' || count(*), '3 4, 4', 'are audited one by one') FROM last_audit;
CALL refill();
UPDATE hits SET site = 2 WHERE id IN (101, 128, 201);
SELECT retention_alter_policy('hits', partition_by => 'site') \gset
CALL takes('hits', 'partitions=1 rows=3', '228 301 328 401 428', 'or across them');
SELECT is(leaves(), '2 3 4', 'where a leaf goes only if all of its partitions do');
CALL refill();
CALL takes('hits', 'more rows=3', NULL, 'row_limit binds a drop too', row_limit => 3);

-- Leaves that do not wait
CALL refill();
SELECT retention_alter_policy('hits', expire_after => '10d') \gset
CALL takes('hits', 'rows=3', '228 301 328 401 428', 'a leaf that is wider than the period does not wait', as_of => '2026-02-15');
CALL refill();
CREATE TABLE hits_rest PARTITION OF hits DEFAULT;
CREATE TABLE hits_0 PARTITION OF hits FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
INSERT INTO hits VALUES (1, '2010-01-01'), (2, '2024-01-01'), (3, NULL), (4, '2030-01-01');
CALL takes('hits', 'rows=6 skipped=1', '3 4 301 328 401 428', 'nor does a DEFAULT leaf');
SELECT is(leaves(), '3 4 rest', 'which stays');
CALL refill();
SELECT retention_alter_policy('hits', max_total_rows => 100) \gset
CALL takes('hits', 'rows=5', '328 401 428', 'nor any under a size rule');
CALL refill();
UPDATE hits SET site = 2 WHERE id = 201;
SELECT retention_alter_policy('hits', dataset_by => 'site'), retention_set_override('hits', '{"site": 2}', forever => true) \gset
CALL takes('hits', 'rows=4', '201 328 401 428', 'or with overrides');
SELECT is(leaves(), '2 3 4', 'though they may be dropped');

-- Where a drop would differ from a delete
CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE ROLE other;
CREATE FUNCTION despite(obstacle text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    counts text;
BEGIN
    CALL refill();
    ALTER TABLE hits ADD PRIMARY KEY (id, at);
    EXECUTE obstacle;
    counts := predicted('hits') || ' ' || applied('hits');
    RETURN counts || ', ' || leaves();
END $$;
SELECT is(despite(obstacle), 'rows=5 rows=5, ' || expected, description)
FROM (VALUES ('CREATE TRIGGER noop AFTER DELETE ON hits FOR EACH ROW EXECUTE FUNCTION noop()', '1 2 3 4', 'a row trigger'),
             ('CREATE TRIGGER noop AFTER DELETE ON hits EXECUTE FUNCTION noop()', '1 2 3 4', 'a statement trigger'),
             ('CREATE PUBLICATION feed FOR TABLE hits', '1 2 3 4', 'a publication'),
             ('CREATE TABLE clicks (id int, at timestamptz, FOREIGN KEY (id, at) REFERENCES hits)', '1 2 3 4', 'a referencing table'),
             ($$SELECT retention_add_related('hits', 'clicks', 'id')$$, '1 2 3 4', 'a related table'),
             ('CREATE VIEW january AS TABLE hits_1', '1 3 4', 'a view on a leaf'),
             ('ALTER TABLE hits_2 OWNER TO other', '2 3 4', 'another owner')) v (obstacle, expected, description);
CALL refill();
CREATE VIEW everything AS TABLE hits;
CALL takes('hits', 'rows=4', '301 328 401 428', 'a view on the parent is no obstacle');

-- Nested leaves
CREATE TABLE a (id int, region text, day date) PARTITION BY RANGE (day);
CREATE TABLE b (id int, region text, day date) PARTITION BY LIST (region);
DO $$
BEGIN
    FOR y IN 24..26 LOOP
        EXECUTE format($f$CREATE TABLE a_%1$s PARTITION OF a FOR VALUES FROM ('20%1$s-01-01') TO ('20%2$s-01-01') PARTITION BY %3$s$f$,
                       y, y + 1, CASE y WHEN 24 THEN 'LIST (region)' ELSE 'RANGE (day)' END);
    END LOOP;
END $$;
CREATE TABLE a_24eu PARTITION OF a_24 FOR VALUES IN ('eu');
CREATE TABLE a_24rest PARTITION OF a_24 DEFAULT;
CREATE TABLE a_25h1 PARTITION OF a_25 FOR VALUES FROM ('2025-01-01') TO ('2025-04-01');
CREATE TABLE a_25h2 PARTITION OF a_25 FOR VALUES FROM ('2025-04-01') TO ('2026-01-01');
CREATE TABLE b_eu PARTITION OF b FOR VALUES IN ('eu') PARTITION BY RANGE (day);
CREATE TABLE b_us PARTITION OF b FOR VALUES IN ('us');
CREATE TABLE b_eu24 PARTITION OF b_eu FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE b_eu25 PARTITION OF b_eu FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
INSERT INTO a VALUES (1, 'eu', '2024-05-05'), (2, 'us', '2024-05-05'), (3, 'eu', '2025-02-02'), (4, 'eu', '2025-05-05');
INSERT INTO b TABLE a;
SELECT retention_add_policy('a', expire_after => '1y'), retention_add_policy('b', time_column => 'day', expire_after => '1y') \gset
CALL takes('a', 'rows=3', '4', 'nested leaves');
SELECT is(leaves('a'), '25 25h2 26', 'go with their parent, or alone');
CALL takes('b', 'rows=2', '3 4', 'time may be the second level');
SELECT is(leaves('b'), 'eu eu25 us', 'whose leaves are dropped');

-- Other types of key
CREATE TABLE e (id int, ms bigint) PARTITION BY RANGE (ms);
CREATE TABLE e_0 PARTITION OF e FOR VALUES FROM (MINVALUE) TO (1700000000000);
CREATE TABLE e_1 PARTITION OF e FOR VALUES FROM (1700000000000) TO (1710000000000);
CREATE TABLE e_2 PARTITION OF e FOR VALUES FROM (1710000000000) TO (MAXVALUE);
INSERT INTO e VALUES (1, 0), (2, 1600000000000), (3, 1700000000000), (4, 1710000000000), (5, 1790000000000);
SELECT retention_add_policy('e', time_column => 'ms', time_format => 'epoch_ms', expire_after => '1y') \gset
CALL takes('e', 'rows=3 skipped=1', '1 5', 'an epoch key');
SELECT is(leaves('e'), '0 2', 'an undated row keeps its leaf');
CREATE TABLE s (id int, dt text) PARTITION BY RANGE (dt);
CREATE TABLE s_1 PARTITION OF s FOR VALUES FROM ('20240101') TO ('20240201');
CREATE TABLE s_2 PARTITION OF s FOR VALUES FROM ('20240201') TO ('20240301');
CREATE TABLE s_3 PARTITION OF s FOR VALUES FROM ('20260601') TO ('20260701');
INSERT INTO s VALUES (1, '20240131'), (2, '20240231'), (3, '20240202'), (4, '20260601');
SELECT retention_add_policy('s', time_column => 'dt', time_format => 'YYYYMMDD', expire_after => '1y') \gset
CALL takes('s', 'rows=2 skipped=1', '2 4', 'a text key');
SELECT is(leaves('s'), '2 3', 'likewise');

CALL refill();
ALTER TABLE hits ADD seen timestamptz DEFAULT '2020-01-01';
SELECT refuses($$SELECT retention_alter_policy('hits', time_column => 'seen', leaves => 'detach')$$, 'leaves', 'detach needs the range key as its time');
SELECT retention_alter_policy('hits', time_column => 'seen') \gset
CALL takes('hits', 'rows=8', '', 'by another time, rows are deleted');
SELECT is(leaves(), '1 2 3 4', 'and leaves stay');

CREATE TABLE hashed (id int, at timestamptz, pinned boolean) PARTITION BY RANGE (at);
CREATE TABLE hashed_1 PARTITION OF hashed FOR VALUES FROM ('2020-01-01') TO ('2020-02-01') PARTITION BY HASH (id);
CREATE TABLE hashed_2 PARTITION OF hashed FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');
CREATE TABLE hashed_1a PARTITION OF hashed_1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hashed_1b PARTITION OF hashed_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO hashed VALUES (1, '2020-01-05', false), (3, '2020-01-05', true);
SELECT retention_add_policy('hashed', expire_after => '60d', keep_if => 'pinned') \gset
CALL takes('hashed', 'rows=1', '3', 'a range with a kept row loses its other rows');
SELECT lives_ok($$INSERT INTO hashed VALUES (1, '2020-01-06', true)$$, 'but none of its hash partitions');

-- Several leaves go in one drop.  A leaf that stays, or cannot be dropped, holds up no other.
CREATE TABLE daily (id int, day date, pinned boolean) PARTITION BY RANGE (day);
SELECT format('CREATE TABLE daily_%s PARTITION OF daily FOR VALUES FROM (%L) TO (%L)', n, date '2020-01-01' + n, date '2020-01-02' + n)
FROM generate_series(1, 24) n \gexec
INSERT INTO daily SELECT n, date '2020-01-01' + n, n = 3 FROM generate_series(1, 24) n;
CREATE TABLE users_of_type (leaf daily_7);
SELECT retention_add_policy('daily', expire_after => '60d', keep_if => 'pinned') \gset
CALL takes('daily', 'rows=23', '3', 'leaves are dropped together');
SELECT is(remaining($$pg_partition_tree('daily') WHERE isleaf$$, 'relid::text'), 'daily_24 daily_3 daily_7', 'but for those that must stay');

CREATE TABLE by_uuid (id uuid) PARTITION BY RANGE (id);
CREATE TABLE by_uuid_1 PARTITION OF by_uuid FOR VALUES FROM ('016f5e66-e800-0000-0000-000000000000') TO ('016ffe0c-0c00-0000-0000-000000000000');
CREATE TABLE by_uuid_2 PARTITION OF by_uuid FOR VALUES FROM ('016ffe0c-0c00-0000-0000-000000000000') TO ('ffffffff-ffff-ffff-ffff-ffffffffffff');
INSERT INTO by_uuid VALUES ('016f5e66-e801-7000-8000-000000000000');
SELECT retention_add_policy('by_uuid', time_column => 'id', time_format => 'uuidv7', expire_after => '90d', leaves => 'detach') \gset
SELECT is(purged('by_uuid'), 1, 'a bound of uuids may end in zeros');
SELECT is((SELECT count(*) FROM by_uuid_1), 1::bigint, 'and its leaf is detached with its rows');

CREATE TABLE by_month (day text) PARTITION BY RANGE (day);
CREATE TABLE by_month_1 PARTITION OF by_month FOR VALUES FROM ('2020-01') TO ('2020-02');
SELECT retention_add_policy('by_month', time_column => 'day', expire_after => '90d') \gset
SELECT is(count(*), 1::bigint, 'a bound that is no time is reported')
FROM retention_check('by_month') WHERE problem ~ 'bound of public.by_month_1 is not a valid time';

SELECT * FROM finish();
