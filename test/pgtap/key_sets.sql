-- Foreign keys that are followed as sets give what the server's own triggers give.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE ROLE notes_owner;
CREATE PROCEDURE refill(more text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS carts, items, notes, calls, visits, bills;
    CREATE TABLE carts (id int PRIMARY KEY, at timestamptz) PARTITION BY HASH (id);
    CREATE TABLE carts_0 PARTITION OF carts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE carts_1 PARTITION OF carts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE items (id int PRIMARY KEY, cart bigint REFERENCES carts ON DELETE CASCADE, part_of int REFERENCES items ON DELETE CASCADE);
    CREATE TABLE notes (item int REFERENCES items ON DELETE CASCADE);
    CREATE TABLE calls (cart int REFERENCES carts ON DELETE SET NULL);
    CREATE TABLE visits (cart int DEFAULT 4 REFERENCES carts ON DELETE SET DEFAULT);
    CREATE TABLE bills (cart int CONSTRAINT billed REFERENCES carts);
    ALTER TABLE notes OWNER TO notes_owner;
    INSERT INTO carts VALUES (1, ago(50)), (2, ago(49)), (3, ago(48)), (4, t0());
    INSERT INTO items VALUES (1, 1, NULL), (2, NULL, 1), (3, NULL, 2), (4, 2, NULL), (5, 4, NULL);
    INSERT INTO notes SELECT id FROM items, generate_series(1, 2);
    INSERT INTO calls SELECT id FROM carts;
    INSERT INTO visits SELECT id FROM carts;
    PERFORM retention_add_policy('carts', time_column => 'at', expire_after => '30d');
    EXECUTE more;
END $$;
CREATE FUNCTION outcome(more text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL refill(more);
    PERFORM purged('carts');
    RETURN concat_ws('; ', remaining('carts'), remaining('items'), remaining('notes', 'item'), remaining('calls', 'cart'),
                     remaining('visits', 'cart'),
                     (SELECT string_agg(concat_ws(' ', relation, reason, row_count), ', ' ORDER BY relation, reason) FROM last_audit));
END $$;
CREATE VIEW method AS SELECT method FROM last_pass;
\set all '4; 5; 5; 4 NULL; 4; public.carts expire_after 3, public.items cascade 4, public.notes cascade 8'

CALL refill();
SELECT is(detail, 'foreign keys would also delete 4 rows of public.items, 8 rows of public.notes', 'a dry run names the cascades')
FROM retention_apply('carts', dry_run => true, as_of => t0());

SELECT is(outcome(), :'all', 'a sweep follows each kind of key');
SELECT is((TABLE method), 'sweep; keys as sets', 'as sets');
SELECT results_eq('SELECT related_count, cutoff FROM last_pass', 'VALUES (0::bigint, ago(30))', 'cascades are not related rows');
SELECT is(outcome($$SELECT retention_alter_policy('carts', keep_last => 1)$$), :'all', 'so does a batch');
SELECT is((TABLE method), 'batch, because the policy has keep_last; keys as sets', 'and says why it is no sweep');

SET retention.fast_paths = off;
SELECT is(outcome(), :'all', 'the server gives the same');
SELECT matches((TABLE method), 'keys by the server', 'when the fast paths are off');
RESET retention.fast_paths;

SELECT is(outcome('ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY'), :'all', 'row security hides no child');
SELECT matches((TABLE method), 'keys by the server, because .*notes_item_fkey.* row security', 'and leaves the cascades to the server');

CREATE FUNCTION wants_parent_gone() RETURNS trigger LANGUAGE plpgsql AS
$$BEGIN ASSERT NOT EXISTS (SELECT FROM public.items WHERE id = OLD.item); RETURN OLD; END$$;
SELECT is(outcome('CREATE TRIGGER t BEFORE DELETE ON notes FOR EACH ROW EXECUTE FUNCTION wants_parent_gone(); GRANT SELECT ON items TO PUBLIC'),
          :'all', 'a child''s trigger runs in the server''s order');

SELECT matches(outcome('INSERT INTO bills VALUES (2)'), '^2 4; 4 5; 4 5; 2 4 NULL; 2 4;', 'a referenced row stays, with all of its cascade');
SELECT is(detail, 'skipped 1 row referenced (foreign key "billed")', 'and the key is named') FROM last_pass;
SELECT matches(outcome('ALTER TABLE visits ALTER cart SET DEFAULT 2'), '^2 4;', 'SET DEFAULT may not leave a reference to a row that goes');
SELECT matches(outcome('ALTER TABLE calls ALTER cart SET NOT NULL; DELETE FROM calls WHERE cart <> 3'), '^3 4;', 'nor SET NULL break a constraint');
SELECT matches(outcome('ALTER TABLE items DISABLE TRIGGER ALL'), '^1 2 4;', 'a cascade that is switched off leaves no orphan');
SELECT matches(detail, 'disabled foreign key', 'and is named') FROM last_pass;

SELECT matches(outcome($$SELECT retention_add_related('carts', 'items', only_where => 'id = 1')$$),
               'public.items cascade 3, public.items expire_after 1', 'a related table''s other rows are audited apart');

-- Chains
CREATE TABLE chain (id int PRIMARY KEY, previous int REFERENCES chain, next int REFERENCES chain, at timestamptz);
CREATE INDEX ON chain (previous);
CREATE INDEX ON chain (next);
INSERT INTO chain SELECT n, nullif(n - 1, 0), NULL, ago(50) FROM generate_series(1, 2000) n ORDER BY hashint4(n);
SELECT retention_add_policy('chain', time_column => 'at', expire_after => '30d', batch_rows => 100) \gset
CALL takes('chain', 'rows=2000', '', 'a chain in no order goes in one pass');
SELECT is(batch_count, 20::bigint, 'in full batches') FROM last_pass;
INSERT INTO chain SELECT n, CASE WHEN n % 150 <> 1 THEN n - 1 END, CASE WHEN n % 150 <> 0 THEN n + 1 END, CASE n WHEN 450 THEN t0() ELSE ago(50) END
FROM generate_series(1, 450) n ORDER BY hashint4(n);
SELECT is(row_count, 150::bigint, 'row_limit splits no cycle') FROM (VALUES (true), (false)) v (dry_run), retention_apply('chain', dry_run, t0(), 200);
CALL takes('chain', 'rows=150 skipped=149', NULL, 'doubly linked lists go whole, or stay whole');

CREATE TABLE ring (id int PRIMARY KEY, run int, at date, previous int REFERENCES ring, next int REFERENCES ring);
INSERT INTO ring SELECT n, (n + 2) / 3, ago(50), nullif(n - 1, 0), nullif(n + 1, 7) FROM generate_series(1, 6) n;
SELECT retention_add_policy('ring', partition_by => 'run', time_column => 'at', expire_after => '30d', batch_rows => 2) \gset
CALL takes('ring', 'partitions=2 rows=6', '', 'so does a cycle through partitions that are larger than a batch');

-- PostgreSQL 18 has keys that are not enforced, and keys with a PERIOD.
SELECT current_setting('server_version_num')::int >= 180000 AS has_18 \gset
\if :has_18
SELECT is(outcome('ALTER TABLE bills DROP CONSTRAINT billed, ADD FOREIGN KEY (cart) REFERENCES carts NOT ENFORCED; INSERT INTO bills VALUES (2)'),
          :'all', 'a key that is not enforced keeps nothing');
CREATE TABLE prices (id int4range, valid daterange, at timestamptz, PRIMARY KEY (id, valid WITHOUT OVERLAPS));
CREATE TABLE sales (id int4range, valid daterange, FOREIGN KEY (id, PERIOD valid) REFERENCES prices (id, PERIOD valid));
INSERT INTO prices VALUES ('[1,2)', '[2020-01-01,2021-01-01)', ago(50)), ('[1,2)', '[2021-01-01,2022-01-01)', ago(50));
INSERT INTO sales VALUES ('[1,2)', '[2020-03-01,2020-04-01)');
SELECT retention_add_policy('prices', time_column => 'at', expire_after => '30d') \gset
SELECT refuses($$SELECT retention_add_related('prices', 'sales')$$, 'join_on', 'a PERIOD is not taken for a join by equality');
CALL takes('prices', 'rows=1 skipped=1', NULL, 'it keeps the rows that it overlaps');
\endif

SELECT * FROM finish();
