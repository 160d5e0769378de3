-- Table TTLs.
SET client_min_messages = error;
SET retention.allow_future_as_of = on;
SET TimeZone = 'UTC';
SELECT no_plan();

-- "status tables/rows/skipped" of a pass, which the dry run must have foreseen.
CREATE FUNCTION dropped(name text, as_of timestamptz DEFAULT now() + interval '10 years', row_limit bigint DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    dry record;
    pass record;
BEGIN
    SELECT * INTO dry FROM retention_apply(name, true, as_of, row_limit);
    SELECT * INTO pass FROM retention_apply(name, false, as_of, row_limit);
    RETURN format('%s %s/%s/%s%s', pass.status, pass.partition_count, pass.row_count, pass.skipped_count,
                  CASE WHEN dry::text <> pass::text THEN format(' but foresaw %s, not %s', dry, pass) END);
END $$;
CREATE FUNCTION members(name text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(relation::text, ' ' ORDER BY relation::text COLLATE "C") FROM retention_expiry WHERE policy = name
$$;
CREATE FUNCTION start_of(name regclass) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT started_at FROM retention_expiry WHERE relation = name
$$;

-- A plain table
CREATE TABLE scratch AS SELECT generate_series(1, 3) AS id;
SELECT is(retention_drop_table_after('scratch', '1 day'), 'scratch_ttl', 'its name');
SELECT start_of('scratch') AS started \gset
SELECT retention_drop_table_after('scratch', '1 day') \gset
SELECT is(count(*), 1::bigint, 'setting it again changes nothing') FROM retention_audit WHERE policy = 'scratch_ttl';
TRUNCATE scratch;
INSERT INTO scratch VALUES (1), (2);
ALTER TABLE scratch ALTER id TYPE bigint;
ALTER TABLE scratch RENAME TO renamed;
SELECT is(retention_drop_table_after('renamed', '2 hours'), 'scratch_ttl', 'a renamed table keeps its policy');
SELECT is(start_of('renamed'), :'started', 'and its start');
CREATE TABLE scratch ();
SELECT is(retention_drop_table_after('scratch'), 'scratch_ttl2', 'a name that is taken gets a number');
SELECT retention_remove_policy('scratch_ttl2') \gset
SELECT is_empty($$SELECT FROM _retention.clock WHERE policy = 'scratch_ttl2'$$, 'clocks go with their policy');
SELECT results_eq($$SELECT partition_key, unit_time, row_count, verdict, reason FROM retention_preview('scratch_ttl')$$,
                  format($$VALUES ('{"relation": "public.renamed"}'::jsonb, %L::timestamptz, 2::bigint, 'keep', 'not expired')$$, :'started'),
                  'the preview');
SELECT is(verdict || ' ' || reason, 'drop expire_after', 'and later') FROM retention_preview('scratch_ttl', now() + interval '1 day');
SELECT retention_alter_policy('scratch_ttl', run_every => '5 minutes', artifact_type => 'Scratch') \gset
SELECT refuses($$SELECT retention_alter_policy('scratch_ttl', keep_last => 1)$$, 'keep_last', 'it takes no rule');
SELECT definition FROM retention_policies WHERE policy = 'scratch_ttl' \gset
SELECT lives_ok(:'definition', 'its definition runs');
SELECT is(definition, :'definition', 'and changes nothing') FROM retention_policies WHERE policy = 'scratch_ttl';
SELECT retention_pause('scratch_ttl') \gset
SELECT is(status, 'paused', 'it can be paused') FROM retention_apply('scratch_ttl', as_of => now() + interval '1 day');
SELECT retention_resume('scratch_ttl') \gset
BEGIN;
SELECT dropped('scratch_ttl') \gset
ROLLBACK;
SELECT is(dropped('scratch_ttl', :'started'::timestamptz + '01:59:59.999999'), 'done 0/0/0', 'not a moment early');
SELECT is(dropped('scratch_ttl', :'started'::timestamptz + '2 hours'), 'done 1/2/0', 'on time');
SELECT hasnt_table('renamed', 'it is gone');
SELECT is_empty('SELECT FROM retention_policies UNION ALL SELECT FROM _retention.clock', 'with its policy');
SELECT results_eq($$SELECT relation, row_count FROM retention_audit WHERE action = 'drop'$$,
                  $$VALUES ('public.renamed', 2::bigint)$$, 'and is audited');

CREATE VIEW a_view AS SELECT 1;
CREATE TEMP TABLE a_temp ();
CREATE TABLE adopted ();
ALTER EXTENSION pgtap ADD TABLE adopted;
SELECT refuses($$SELECT retention_drop_table_after('pg_class')$$, 'pg_class.*catalog', 'a catalog');
SELECT refuses($$SELECT retention_drop_table_after('information_schema.sql_parts')$$, 'catalog', 'the information schema');
SELECT refuses($$SELECT retention_drop_table_after('_retention.audit')$$, 'extension', 'a private table');
SELECT refuses($$SELECT retention_drop_table_after('adopted')$$, 'adopted.*pgtap', 'an extension''s table');
SELECT refuses($$SELECT retention_drop_table_after('a_view')$$, 'view', 'a view');
SELECT refuses($$SELECT retention_drop_table_after('a_temp')$$, 'temporary', 'a temporary table');
SELECT refuses($$SELECT retention_drop_table_after(NULL)$$, 'relation must not', 'no table');
SELECT refuses($$SELECT retention_drop_table_after('scratch', NULL)$$, 'ttl must not', 'no period');
SELECT refuses($$SELECT retention_drop_table_after('scratch', '30')$$, 'unit', 'a bare number');
SELECT refuses($$SELECT retention_drop_table_after('scratch', keep_parent => true)$$, 'keep_parent', 'no parent to keep');

-- Leaves
CREATE TABLE days (day date, k int) PARTITION BY RANGE (day);
CREATE TABLE days_past PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE days_2100 PARTITION OF days FOR VALUES FROM ('2100-01-01') TO ('2101-01-01') PARTITION BY HASH (k);
CREATE TABLE days_2100_0 PARTITION OF days_2100 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE days_open PARTITION OF days FOR VALUES FROM ('2200-01-01') TO (MAXVALUE);
CREATE TABLE days_rest PARTITION OF days DEFAULT;
INSERT INTO days VALUES ('2019-01-01', 1), ('2100-05-05', 1), ('2100-05-05', 2), ('2050-01-01', 1);
SET TimeZone = 'Asia/Tokyo';
SELECT retention_drop_table_after('days', '1 day') \gset
SET TimeZone = 'UTC';
SELECT is(start_of('days_past'), start_of('days'), 'an old range starts when the TTL is set');
SELECT is(start_of('days_2100_0'), '2101-01-01 00:00+09', 'a future one at its end, at any depth, in the policy''s zone');
SELECT is(count(*), 2::bigint, 'DEFAULT and MAXVALUE never expire') FROM retention_expiry WHERE expires_at IS NULL;
SELECT is(dropped('days_ttl', '2101-01-01 23:59:59+09'), 'done 1/1/0', 'each leaf goes alone');
SELECT is(dropped('days_ttl', '9999-01-01'), 'done 2/2/0', 'a level goes with its last leaf');
SELECT is(members('days_ttl'), 'days days_open days_rest', 'and the rest stays');
SELECT retention_drop_table_after('days_rest', '0 seconds') \gset
SELECT is(dropped('days_rest_ttl'), 'done 0/0/0', 'even under a TTL of its own');

CREATE TABLE pairs (tenant int, at timestamp) PARTITION BY RANGE (tenant, at);
CREATE TABLE pairs_1 PARTITION OF pairs FOR VALUES FROM (1, '2100-01-01') TO (1, '2100-02-01');
SELECT retention_drop_table_after('pairs') \gset
SELECT is(start_of('pairs_1'), '2100-02-01', 'a time range may follow other key columns');

CREATE TABLE years (day date, born date) PARTITION BY RANGE (day);
CREATE TABLE years_2100 PARTITION OF years FOR VALUES FROM ('2100-01-01') TO ('2101-01-01') PARTITION BY RANGE (day);
CREATE TABLE years_january PARTITION OF years_2100 FOR VALUES FROM ('2100-01-01') TO ('2100-02-01');
CREATE TABLE years_2101 PARTITION OF years FOR VALUES FROM ('2101-01-01') TO ('2102-01-01') PARTITION BY RANGE (born);
CREATE TABLE years_elders PARTITION OF years_2101 FOR VALUES FROM (MINVALUE) TO ('2000-01-01');
SELECT retention_drop_table_after('years') \gset
SELECT is(start_of('years_january'), '2100-02-01', 'a month does not wait for its year');
SELECT is(start_of('years_elders'), '2102-01-01', 'but a range of another time does');

CREATE TABLE lists (k int, j int) PARTITION BY LIST (k);
SELECT retention_drop_table_after('lists', '1 day', keep_parent => true) \gset
CREATE TABLE lists_1 PARTITION OF lists FOR VALUES IN (1);
CREATE TABLE lists_2 (k int, j int) PARTITION BY LIST (j);
CREATE TABLE lists_2_1 PARTITION OF lists_2 FOR VALUES IN (1);
SELECT clock_timestamp() AS before \gset
SET session_replication_role = replica;
ALTER TABLE lists ATTACH PARTITION lists_2 FOR VALUES IN (2);
RESET session_replication_role;
SELECT ok(start_of('lists') < start_of('lists_1') AND start_of('lists_1') < :'before', 'a leaf starts when it is created');
SELECT ok(start_of('lists_2_1') > :'before', 'or attached');
ALTER TABLE lists DETACH PARTITION lists_1 CONCURRENTLY;
SELECT is(members('lists_ttl'), 'lists lists_2 lists_2_1', 'a detached leaf leaves the policy');
SELECT is(dropped('lists_ttl'), 'done 1/0/0', 'and is not dropped');
SELECT is(members('lists_ttl'), 'lists lists_2', 'keep_parent keeps what takes new leaves');
ALTER TABLE lists ATTACH PARTITION lists_1 FOR VALUES IN (1);
SELECT ok(start_of('lists_1') > :'before', 'attached again, it starts afresh');
ALTER EVENT TRIGGER retention_artifacts_on_ddl DISABLE;
CREATE TABLE lists_3 PARTITION OF lists FOR VALUES IN (3);
ALTER EVENT TRIGGER retention_artifacts_on_ddl ENABLE ALWAYS;
SELECT is(start_of('lists_3'), NULL, 'a leaf that came unnoticed');
SELECT dropped('lists_ttl', now()) \gset
SELECT ok(start_of('lists_3') > start_of('lists_1'), 'starts at the next pass');
INSERT INTO lists VALUES (1), (1), (3);
SELECT retention_drop_table_after('lists', '1 day') \gset
SELECT is(dropped('lists_ttl', row_limit => 1), 'more 1/2/0', 'row_limit stops after the leaf that reaches it');
CALL retention_apply_batched('lists_ttl', as_of => now() + interval '2 days');
SELECT hasnt_table('lists', 'a batched pass drops the rest');
SELECT results_eq($$SELECT status, partition_count, row_count FROM retention_passes WHERE policy = 'lists_ttl' ORDER BY pass_id DESC LIMIT 1$$,
                  $$VALUES ('done', 3::bigint, 1::bigint)$$, 'and outlives its policy');

-- What keeps a table
CREATE TABLE used (id serial PRIMARY KEY, up int REFERENCES used, twice int GENERATED ALWAYS AS (id * 2) STORED, CHECK (id > 0));
INSERT INTO used DEFAULT VALUES;
SELECT retention_drop_table_after('used', '0 seconds') \gset
CREATE FUNCTION kept_by(setup text, cleanup text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    EXECUTE setup;
    outcome := dropped('used_ttl');
    outcome := outcome || ' ' || (SELECT reason FROM retention_preview('used_ttl')) || ': ' ||
        (SELECT substring(detail FROM 'because (.*)') FROM retention_passes ORDER BY pass_id DESC LIMIT 1);
    EXECUTE cleanup;
    RETURN outcome;
END $$;
SELECT is(kept_by('CREATE VIEW v AS TABLE used', 'DROP VIEW v'),
          'done 0/0/1 referenced: view public.v depends on it', 'a view');
SELECT matches(kept_by('CREATE TABLE o (id int REFERENCES used ON DELETE CASCADE)', 'DROP TABLE o'),
               '^done 0/0/1 referenced: constraint o_id_fkey', 'a foreign key');
SELECT matches(kept_by('CREATE TABLE o () INHERITS (used)', 'DROP TABLE o'), '^done 0/0/1 referenced: table public.o ', 'a child');
SELECT matches(kept_by('CREATE TABLE o (copies used[])', 'DROP TABLE o'), '^done 0/0/1 referenced: column copies', 'its row type');
SELECT matches(kept_by($$CREATE TABLE o (n int DEFAULT nextval('used_id_seq'))$$, 'DROP TABLE o'),
               '^done 0/0/1 referenced: default', 'its sequence');
SELECT matches(kept_by('ALTER EXTENSION pgtap ADD TABLE used', 'ALTER EXTENSION pgtap DROP TABLE used'),
               '^done 0/0/1 refused: .*pgtap', 'an extension');
\set release '''SELECT retention_release(hold_id) FROM retention_holds'''
SELECT matches(kept_by($$SELECT retention_hold('used', 'x', 'id = 1')$$, :release), '^done 0/0/1 hold', 'a held row');
SELECT matches(kept_by($$SELECT retention_hold('used', 'x', '1 / (id - 2) > 0'); UPDATE used SET id = 2$$, :release),
               '^done 0/0/1 hold', 'a hold that fails');
SELECT matches(kept_by($$SELECT retention_hold('used', 'x'); TRUNCATE used$$, :release), '^done 0/0/0 hold', 'a hold on an empty table');
SELECT retention_hold('used', 'x', 'id = 99') \gset
SELECT is(dropped('used_ttl'), 'done 1/0/0', 'but not a hold on no row, nor the table''s own parts');

CREATE ROLE analyst;
CREATE TABLE cases (k int) PARTITION BY LIST (k);
CREATE TABLE cases_1 PARTITION OF cases FOR VALUES IN (1);
CREATE TABLE cases_2 PARTITION OF cases FOR VALUES IN (2);
CREATE TABLE cases_3 PARTITION OF cases FOR VALUES IN (3);
CREATE TABLE cases_4 PARTITION OF cases FOR VALUES IN (4);
INSERT INTO cases VALUES (1), (2), (3), (4);
ALTER TABLE cases OWNER TO analyst;
ALTER TABLE cases_1 OWNER TO analyst;
ALTER TABLE cases_2 OWNER TO analyst;
ALTER TABLE cases_3 OWNER TO analyst;
SET ROLE analyst;
SELECT retention_drop_table_after('cases'), retention_hold('cases', 'x', 'k = 1'), retention_hold('cases_2', 'x') \gset
SELECT refuses($$SELECT retention_drop_table_after('scratch')$$, 'owner', 'only the owner sets a TTL');
SELECT is(count(DISTINCT policy), 1::bigint, 'or sees it') FROM retention_expiry;
RESET ROLE;
SELECT dropped('cases_ttl') \gset
SELECT is(members('cases_ttl'), 'cases cases_1 cases_2 cases_4', 'holds above and on a leaf keep it, and so does another owner');

-- A scratch schema
CREATE SCHEMA "Sandbox" AUTHORIZATION analyst;
CREATE TABLE "Sandbox".earlier (k int) PARTITION BY LIST (k);
SELECT refuses($$SELECT retention_drop_new_tables_after('nowhere')$$, 'nowhere', 'an unknown schema');
SELECT refuses($$SELECT retention_drop_new_tables_after('pg_catalog')$$, 'system schema', 'a system schema');
SET ROLE analyst;
SELECT refuses($$SELECT retention_drop_new_tables_after('tap')$$, 'owner', 'another''s schema');
SELECT retention_drop_new_tables_after(' "Sandbox" ', '1 day') \gset
RESET ROLE;
ALTER SCHEMA "Sandbox" RENAME TO box;
CREATE TABLE box.a (id serial PRIMARY KEY, k int REFERENCES box.a);
CREATE UNLOGGED TABLE box.b AS SELECT 1 AS k;
SELECT 1 AS k INTO box.c;
CREATE TABLE box.d (k int) PARTITION BY LIST (k);
CREATE TABLE box.d_1 PARTITION OF box.d FOR VALUES IN (1);
CREATE TABLE box.earlier_1 PARTITION OF box.earlier FOR VALUES IN (1);
CREATE TABLE IF NOT EXISTS box.earlier ();
CREATE TABLE box.earlier_2 (k int);
ALTER TABLE box.earlier ATTACH PARTITION box.earlier_2 FOR VALUES IN (2);
CREATE MATERIALIZED VIEW box.m AS SELECT 1;
ALTER TABLE scratch SET SCHEMA box;
SELECT results_eq($$SELECT policy, relation::text, expires_at - started_at FROM retention_expiry WHERE policy ~ '^box' ORDER BY 1, 2$$,
                  $$VALUES ('box.a_ttl', 'box.a', interval '1 day'), ('box.b_ttl', 'box.b', '1 day'), ('box.c_ttl', 'box.c', '1 day'),
                           ('box.d_ttl', 'box.d', '1 day'), ('box.d_ttl', 'box.d_1', '1 day')$$,
                  'each new table gets a TTL, but no partition does');
SELECT results_eq('SELECT schema, ttl FROM retention_schema_ttls', $$VALUES ('box', interval '1 day')$$, 'it follows a rename');
CREATE TABLE box.promoted ();
CREATE TABLE box.chosen ();
CREATE FOREIGN DATA WRAPPER box_wrapper;
CREATE SERVER box_server FOREIGN DATA WRAPPER box_wrapper;
CREATE FOREIGN TABLE box.linked () SERVER box_server;
SELECT retention_drop_table_after('box.chosen', '1 day') \gset
ALTER TABLE box.promoted SET SCHEMA box;
SELECT is(count(*), 3::bigint, 'a table that stays in the schema keeps its TTL') FROM retention_policies WHERE policy ~ 'promoted|chosen|linked';
ALTER TABLE box.promoted SET SCHEMA public;
ALTER TABLE box.chosen SET SCHEMA public;
ALTER FOREIGN TABLE box.linked SET SCHEMA public;
SELECT is(string_agg(policy, ' '), 'box.chosen_ttl', 'one that is moved out loses it, unless it was set for that table')
FROM retention_policies WHERE policy ~ 'promoted|chosen|linked';
CREATE TABLE box.born () INHERITS (promoted);
CREATE TABLE box.adopted ();
CREATE TABLE box.cousin () INHERITS (box.b);
ALTER TABLE box.adopted INHERIT promoted;
SELECT is(string_agg(policy, ' '), 'box.cousin_ttl', 'the child of a table that lasts has none')
FROM retention_policies WHERE policy ~ 'born|adopted|cousin';
DROP TABLE promoted, chosen, box.born, box.adopted, box.cousin;
SELECT retention_drop_new_tables_after('BOX', NULL) \gset
CREATE TABLE box.later ();
SELECT count(*) FROM retention_apply(as_of => now() + interval '2 days') \gset
SELECT tables_are('box', '{earlier,earlier_1,earlier_2,scratch,later}'::name[], 'NULL ends it for new tables alone');
SELECT retention_drop_new_tables_after('box') \gset
DROP SCHEMA box CASCADE;
CREATE SCHEMA box CREATE TABLE fresh ();
SELECT is_empty($$SELECT FROM retention_expiry WHERE policy ~ '^box'$$, 'it goes with its schema');

SELECT * FROM finish();
