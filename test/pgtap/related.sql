-- Related tables go with their unit.
\ir ../lib/agreement.sql
SELECT no_plan();

-- A data-quality metastore: runs, twelve tables of findings, and labels that belong to a dataset.
CREATE TABLE runs (id int, dataset text, run_id date, updated timestamptz, PRIMARY KEY (dataset, run_id));
INSERT INTO runs VALUES (1, 'sales', '2026-01-01', ago(170)), (2, 'sales', '2026-02-01', ago(2)), (3, 'sales', '2026-06-29', ago(1)),
                        (4, 'legacy', '2025-01-01', ago(500)), (5, 'legacy', '2025-02-01', ago(3));
CREATE TABLE labels (dataset text, label text);
INSERT INTO labels VALUES ('sales', 'email'), ('legacy', 'ssn'), ('legacy', 'phone'), ('never ran', 'iban'), (NULL, 'stray');
SELECT retention_add_policy('runs', dataset_by => 'dataset', partition_by => 'run_id', time_column => 'updated', expire_after => '90d', batch_rows => 30) \gset
DO $$
BEGIN
    FOR n IN 1..12 LOOP
        EXECUTE format('CREATE TABLE findings_%s AS SELECT dataset, run_id FROM runs, generate_series(1, 2)', n);
        IF n % 2 = 0 THEN
            EXECUTE format('ALTER TABLE findings_%s ADD FOREIGN KEY (dataset, run_id) REFERENCES runs %s', n,
                           CASE n WHEN 2 THEN 'ON DELETE CASCADE' WHEN 4 THEN 'ON DELETE RESTRICT' WHEN 6 THEN 'INITIALLY DEFERRED' END);
        END IF;
        PERFORM retention_add_related('runs', format('findings_%s', n)::regclass);
    END LOOP;
END $$;
SELECT retention_add_related('runs', 'labels', 'dataset') \gset
SELECT is(count(*), 12::bigint, 'the join defaults to the foreign key, or else to the key columns') FROM retention_related WHERE join_on = 'dataset, run_id';
CALL takes('runs', 'partitions=2 rows=2 related=48', '2 3 5', 'runs go by update time, with their findings');
SELECT is(count(*), 26::bigint, 'the audit has a row per partition and table') FROM last_audit;
SELECT retention_alter_policy('runs', reset => 'time_column') \gset
CALL takes('runs', 'partitions=2 rows=2 related=50', '3', 'or by run date');
SELECT is(remaining('labels', 'label'), 'email iban stray', 'labels go with the last run; those that never had one stay');
SELECT is(partition_key, '{"run_id": "2025-02-01"}', 'and are audited under it') FROM last_audit WHERE relation = 'public.labels';
SELECT is(remaining('findings_11', 'run_id'), '2026-06-29', 'no finding outlives its run');

-- Several levels, by foreign key
CREATE TABLE orders (id int PRIMARY KEY, at timestamptz, buyer int, coupon text, test boolean DEFAULT true);
CREATE TABLE lines (id int PRIMARY KEY, "Order" bigint REFERENCES orders);
CREATE TABLE taxes (id int, line int REFERENCES lines);
CREATE TABLE buyers (id int PRIMARY KEY);
CREATE TABLE coupons (id int, code varchar(9), single_use boolean);
INSERT INTO buyers VALUES (1), (2), (3), (4);
ALTER TABLE orders ADD FOREIGN KEY (buyer) REFERENCES buyers;
INSERT INTO orders VALUES (1, ago(50), 1, 'A'), (2, ago(49), 2, NULL), (3, ago(48), 1, 'B'), (4, ago(1), 2, NULL), (5, ago(47), 3, 'C');
INSERT INTO orders VALUES (6, ago(99), 3, 'C', false);
INSERT INTO lines VALUES (11, 1), (12, 1), (21, 2), (41, 4), (99, NULL);
INSERT INTO taxes VALUES (1, 11), (2, 11), (3, 21), (4, 41), (5, 99);
INSERT INTO coupons VALUES (1, 'A', true), (2, 'B', false), (3, NULL, true), (4, 'C', true);
SELECT retention_add_policy('orders', time_column => 'at', expire_after => '30d', only_where => 'test', batch_rows => 4) \gset
SELECT retention_add_related('orders', 'lines') \gset
SELECT is(predicted('orders'), 'rows=2 skipped=2', 'a reference to a related row keeps the unit');

SELECT refuses(format('SELECT retention_add_related(''orders'', %s)', arguments), cause, description)
FROM (VALUES ($$'buyers'$$, 'join_on', 'a key in the other direction is no default'),
             ($$'taxes'$$, 'join_on.*via', 'nor is a key to another table'),
             ($$'taxes', via => 'coupons'$$, 'via', 'a parent that is not related'),
             ($$'orders', 'id'$$, 'orders', 'the policy''s own table'),
             ($$'coupons', 'cod = coupon'$$, 'join_on.*cod', 'an unknown column'),
             ($$'coupons', 'code = id'$$, 'join_on', 'types that do not compare'),
             ($$'coupons', ''$$, 'join_on', 'an empty join'),
             ($$'coupons', 'code = coupon', 'used'$$, 'only_where', 'a bad condition'),
             ($$'coupons', 'code = coupon', discard => true$$, 'discard', 'discard without a move'),
             ($$'lines', only_where => 'id > 0'$$, 'retention_remove_related', 'another definition')) v (arguments, cause, description);
SELECT retention_add_related('orders', 'taxes', via => 'lines'), retention_add_related('orders', 'lines', '"Order" = ID'),
       retention_add_related('orders', 'buyers', 'id = buyer'), retention_add_related('orders', 'coupons', 'code = coupon', 'single_use') \gset
SELECT refuses($$SELECT retention_remove_related('orders', 'lines')$$, 'taxes', 'a parent cannot be taken from under its child');
CALL takes('orders', 'rows=4 related=8', '4 6', 'rows go with their related rows, at every level');
SELECT is(remaining('taxes'), '4 5', 'NULL matches nothing');
SELECT is(remaining('buyers'), '2 3 4', 'a shared row goes with its last parent, counting those outside only_where');
SELECT is(remaining('coupons'), '2 3 4', 'a related table has its own only_where');
SELECT is(count(*), 5::bigint, 'a row policy is audited per table') FROM last_audit;

CREATE TABLE transfers (id int, source int REFERENCES orders, target int REFERENCES orders);
SELECT refuses($$SELECT retention_add_related('orders', 'transfers')$$, 'ambiguous.*source = id.*target = id', 'two keys are ambiguous');
INSERT INTO orders (id, at) VALUES (7, ago(40)), (8, ago(40)), (9, ago(40));
INSERT INTO transfers VALUES (1, 7, 7), (2, 4, 8);
SELECT retention_add_related('orders', 'transfers', 'source = id') \gset
CALL takes('orders', 'rows=2 related=1 skipped=1', '4 6 8', 'the key that is not the join still protects');
SELECT retention_remove_related('orders', 'transfers') \gset
INSERT INTO transfers VALUES (3, 8, NULL);
DELETE FROM transfers WHERE id = 2;
CALL takes('orders', 'skipped=1', '4 6 8', 'a table that is no longer related only references');

-- Cycles
CREATE PROCEDURE cycle(mode text) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS docs, versions CASCADE;
    CREATE TABLE docs (id int PRIMARY KEY, at timestamptz, head int);
    CREATE TABLE versions (id int PRIMARY KEY, doc int, previous int);
    INSERT INTO docs SELECT n, ago(10 * n), 10 * n + 5 FROM generate_series(1, 3) n;
    INSERT INTO versions SELECT 10 * n + v, n, CASE WHEN v > 1 THEN 10 * n + v - 1 END FROM generate_series(1, 3) n, generate_series(1, 5) v;
    EXECUTE format('ALTER TABLE docs ADD FOREIGN KEY (head) REFERENCES versions %1$s;
                    ALTER TABLE versions ADD FOREIGN KEY (doc) REFERENCES docs %1$s, ADD FOREIGN KEY (previous) REFERENCES versions %1$s', mode);
    PERFORM retention_add_policy('docs', time_column => 'at', expire_after => '15d', batch_rows => 2);
    PERFORM retention_add_related('docs', 'versions');
END $$;
CALL cycle('');
CALL takes('docs', 'rows=2 related=10', '1', 'cyclic keys');
CALL cycle('ON DELETE RESTRICT');
CALL takes('docs', 'rows=2 related=10', '1', 'that restrict');
CALL cycle('ON DELETE CASCADE');
CALL takes('docs', 'rows=2 related=10', '1', 'that cascade');
CALL cycle('ON DELETE SET NULL');
CALL takes('docs', 'rows=2 related=10', '1', 'that set NULL');
CALL cycle('DEFERRABLE INITIALLY DEFERRED');
BEGIN;
SELECT applied('docs') AS counts \gset
INSERT INTO versions VALUES (1, 77);
ROLLBACK;
SELECT is(:'counts'::text, 'rows=2 related=10', 'that are deferred, and still are for the caller afterwards');
CALL takes('docs', 'rows=2 related=10', '1', 'also in batches');

-- A related table that is partitioned, under a parent with many rows a run
CREATE TABLE loads (id int, run int);
CREATE TABLE rejects (id int, run int) PARTITION BY HASH (id);
CREATE TABLE rejects_0 PARTITION OF rejects FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE rejects_1 PARTITION OF rejects FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO loads SELECT n, nullif(n % 4, 0) FROM generate_series(1, 20) n;
INSERT INTO rejects TABLE loads;
SELECT retention_add_policy('loads', partition_by => 'run', keep_last => 1, batch_rows => 3), retention_add_related('loads', 'rejects') \gset
CALL takes('loads', 'more partitions=2 rows=10 related=5', NULL, 'a limit leaves whole units', row_limit => 6);
SELECT is(remaining('rejects', 'run'), '2 3 NULL', 'and the NULL partition has no related rows');

DO $$
BEGIN
    FOR n IN 1..256 LOOP
        EXECUTE format('CREATE TABLE side_%s (run int)', n);
    END LOOP;
    FOR n IN 1..255 LOOP
        PERFORM retention_add_related('loads', format('side_%s', n)::regclass);
    END LOOP;
END $$;
SELECT refuses($$SELECT retention_add_related('loads', 'side_256')$$, '256 related', 'a policy has at most 256 related tables');
INSERT INTO side_255 VALUES (2), (3);
SELECT is(applied('loads'), 'partitions=1 rows=5 related=6', 'and works with that many');

-- A trigger that counts a parent's children.
CREATE TABLE topics (id int PRIMARY KEY, at timestamptz, replies int);
CREATE TABLE replies (topic int REFERENCES topics);
CREATE FUNCTION uncount() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE topics SET replies = topics.replies - 1 WHERE id = OLD.topic;
    RETURN OLD;
END $$;
CREATE TRIGGER uncount BEFORE DELETE ON replies FOR EACH ROW EXECUTE FUNCTION uncount();
INSERT INTO topics VALUES (1, ago(50), 2), (2, ago(40), 2), (3, ago(0), 2);
INSERT INTO replies SELECT id FROM topics, generate_series(1, 2);
SELECT retention_add_policy('topics', time_column => 'at', expire_after => '30d'), retention_add_related('topics', 'replies') \gset
CALL takes('topics', 'rows=2 related=4', '3', 'a related row''s trigger may update its parent');

SELECT * FROM finish();
