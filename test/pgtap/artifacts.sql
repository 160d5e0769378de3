-- The view retention_artifacts.
SET client_min_messages = error;
SELECT no_plan();

SELECT is_empty('TABLE retention_artifacts', 'catalogs and the tables of extensions are not listed');

SELECT clock_timestamp() AS before \gset
CREATE UNLOGGED TABLE plain (id int PRIMARY KEY, body text);
INSERT INTO plain SELECT n, (SELECT string_agg(md5(m::text), '') FROM generate_series(1, 200) m) FROM generate_series(1, 50) n;
VACUUM plain;
CREATE TABLE parted (k int PRIMARY KEY) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);
INSERT INTO parted VALUES (1), (2);
CREATE MATERIALIZED VIEW summary AS SELECT 1 AS n;
CREATE FOREIGN DATA WRAPPER nothing;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
CREATE FOREIGN TABLE abroad () SERVER nowhere;
CREATE VIEW not_listed AS SELECT 1;
CREATE TEMP TABLE neither ();

SELECT results_eq('SELECT name, type, policy, retention, total_bytes FROM retention_artifacts ORDER BY 1',
                  $$VALUES ('abroad', 'foreign table', NULL, 'never', NULL),
                           ('parted', 'partitioned table', NULL, 'never', pg_total_relation_size('parted_1') + pg_total_relation_size('parted_2')),
                           ('plain', 'table', NULL, 'never', pg_total_relation_size('plain')),
                           ('summary', 'materialized view', NULL, 'never', pg_total_relation_size('summary'))$$,
                  'tables without a policy, with their sizes');
SELECT ok(bool_and(coalesce(created_at BETWEEN :'before' AND clock_timestamp(), false) AND owner = current_user),
          'creation times and owners') FROM retention_artifacts;
DELETE FROM plain;
VACUUM plain;
SELECT is(total_bytes, pg_total_relation_size(relation), 'the size of an emptied table') FROM retention_artifacts WHERE name = 'plain';
SELECT created_at FROM retention_artifacts WHERE name = 'plain' \gset
ALTER TABLE plain ALTER id TYPE bigint;
CREATE TABLE IF NOT EXISTS plain ();
SELECT is(created_at, :'created_at', 'a rewrite is no creation') FROM retention_artifacts WHERE name = 'plain';
DROP TABLE plain;
SELECT is_empty('SELECT FROM _retention.creation WHERE relation NOT IN (SELECT oid FROM pg_class)', 'dropped tables are forgotten');
SELECT retention_drop_table_after('parted_1', 'PT3H') \gset
SELECT results_eq($$SELECT name, expire_time_days, retention FROM retention_artifacts WHERE name ~ 'parted_'$$,
                  $$VALUES ('parted_1', 0.125, 'drop after 3 hours')$$, 'a leaf shows once it has a policy');

CREATE TABLE t (tenant text, run int, at timestamptz);
CREATE TABLE cold (LIKE t);
SELECT retention_add_policy('t', name => 'a', dataset_by => 'tenant', time_column => 'at', expire_after => '10 days', keep_last => 3),
       retention_add_policy('t', name => 'b', partition_by => 'run', keep_last => 5, artifact_type => 'Import'),
       retention_add_policy('t', name => 'c', partition_by => 'run'),
       retention_add_policy('t', name => 'd', partition_by => 'run', export_only => true),
       retention_add_policy('t', name => 'e', time_column => 'at', expire_after => '2w', move_to => 'cold'),
       retention_add_policy('t', name => 'f', partition_by => 'run', max_total_rows => 1000),
       retention_add_policy('t', name => 'g', partition_by => 'run', keep_if => 'run > 5'),
       retention_add_policy('t', name => 'h', partition_by => 'run', archive_set => 'run = 0') \gset
SELECT retention_set_override('a', '{"tenant": "x"}', expire_after => '30 days'),
       retention_set_override('a', '{"tenant": "y"}', keep_last => 0),
       retention_set_override('a', '{"tenant": "z"}', forever => true) \gset
SET IntervalStyle = iso_8601;
SELECT results_eq($$SELECT policy, dataset_key ->> 'tenant', type, min_keep_count::int, expire_time_days::int, retention
                    FROM retention_artifacts WHERE name = 't' ORDER BY 1, 2 NULLS FIRST$$,
                  $$VALUES ('a', NULL, 'table', 3, 10, 'purge after 10 days, keep last 3'),
                           ('a', 'x', 'table', 3, 30, 'purge after 30 days, keep last 3'),
                           ('a', 'y', 'table', 0, 10, 'purge after 10 days'),
                           ('a', 'z', 'table', NULL, NULL, 'never'),
                           ('b', NULL, 'Import', 5, NULL, 'keep last 5'),
                           ('c', NULL, 'table', NULL, NULL, 'never'),
                           ('d', NULL, 'table', 0, 1, 'export only'),
                           ('e', NULL, 'table', NULL, 14, 'move after 14 days'),
                           ('f', NULL, 'table', NULL, NULL, 'purge above 1000 rows'),
                           ('g', NULL, 'table', NULL, NULL, 'keep if run > 5'),
                           ('h', NULL, 'table', NULL, NULL, 'archive')$$,
                  'a row per policy and per override');

CREATE TABLE parts (run int);
SELECT retention_add_related('b', 'parts', join_on => 'run') \gset
SELECT results_eq($$SELECT policy, type, retention FROM retention_artifacts WHERE name = 'parts'$$,
                  $$VALUES ('b', 'table', 'keep last 5')$$, 'a related table has its parent''s policy');

-- Reading any of these would fail.
CREATE VIEW link AS SELECT 1 / (random() * 0)::int AS id, now() AS at;
CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS n WITH NO DATA;
SELECT count(retention_add_policy(r, artifact_type => 'Data Link', name => 'label ' || r)) FROM unnest('{link, unfilled, abroad}'::regclass[]) r \gset
SELECT is(remaining($$retention_artifacts WHERE type = 'Data Link' AND retention = 'never'$$, 'name'), 'abroad link unfilled',
          'a policy with no rule labels views and any foreign table');
SELECT results_eq($$SELECT status, row_count FROM retention_policies p, (VALUES (true), (false)) d (dry), retention_apply(p.policy, dry_run => dry)
                    WHERE p.policy ~ '^label'$$, $$SELECT 'done', 0::bigint FROM generate_series(1, 6)$$, 'passes do not read them');
SELECT is_empty($$SELECT v.* FROM retention_policies p, retention_preview(p.policy) v WHERE p.policy ~ '^label'$$, 'nor does a preview');
SELECT is_empty($$SELECT * FROM retention_check() WHERE policy ~ '^label' AND severity = 'error'$$, 'and they are sound');
SELECT is(remaining($$retention_health WHERE policy ~ '^label'$$, 'state'), 'ok', 'and healthy');
SELECT refuses($$SELECT retention_alter_policy('label link', time_column => 'at', expire_after => '1 day')$$, 'is a view.*time_column', 'a view gets no rule later');
SELECT refuses($$SELECT retention_add_related('label link', 'parts', join_on => 'run = id')$$, 'is a view.*related table', 'and no related table');
SELECT is(count(*) FILTER (WHERE compliant), 3::bigint, 'labels are compliant') FROM retention_verify('label *');
SELECT refuses($$SELECT retention_erase('label link', '{"id": 1}', 'ticket')$$, 'only labels', 'and erase nothing');
ALTER FOREIGN TABLE abroad ADD at date;
SELECT refuses($$SELECT retention_alter_policy('label abroad', time_column => 'at', expire_after => '1 day')$$, 'postgres_fdw', 'nor does such a foreign table');
DROP VIEW link;
DROP MATERIALIZED VIEW unfilled;
SELECT is(remaining($$_retention.policy WHERE name ~ '^label'$$, 'name'), 'label abroad', 'a label goes with its view');

SELECT count(*) AS everything FROM retention_artifacts \gset
CREATE ROLE analyst;
ALTER TABLE cold OWNER TO analyst;
SET ROLE analyst;
SELECT results_eq('SELECT name, owner FROM retention_artifacts', $$VALUES ('cold', 'analyst')$$, 'an owner sees its own');
RESET ROLE;
GRANT pg_monitor TO analyst;
SET ROLE analyst;
SELECT is(count(*), :everything::bigint, 'a monitor sees all') FROM retention_artifacts;
RESET ROLE;

SELECT * FROM finish();
