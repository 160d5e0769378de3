-- A stored key names a dataset or a run by its value, not by its spelling.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE EXTENSION citext SCHEMA tap;
CREATE TABLE visits AS SELECT 1 AS id, 'acme'::citext AS tenant, ago(10) AS at;
SELECT retention_add_policy('visits', dataset_by => 'tenant', time_column => 'at', expire_after => '1y'),
       retention_set_override('visits', '{"tenant": "Acme"}', expire_after => '2d'),
       retention_set_override('visits', '{"tenant": "ACME"}', expire_after => '1d') \gset
SELECT is(predicted('visits'), 'rows=1', 'an equal key changes the override');
SELECT retention_remove_override('visits', '{"tenant": "acme"}') \gset
CALL takes('visits', 'nothing', '1', 'and removes it');

CREATE TABLE exports (id int, amount numeric, label citext, at timestamptz);
INSERT INTO exports VALUES (1, 1.0, 'Abc', '2020-01-01'), (2, 2.0, 'Def', '2020-01-01');
SELECT retention_add_policy('exports', partition_by => 'amount, label, at', export_only => true) \gset
SELECT retention_alter_policy('exports', time_zone => 'Asia/Tokyo') \gset
SELECT retention_mark_exported('exports', '{"amount": 1, "label": "abc", "at": "2020-01-01 00:00+00"}'),
       retention_mark_exported('exports', '{"amount": 2, "label": "Def", "at": "2020-01-01 00:00+00"}') \gset
SELECT retention_record_run('exports', '{"amount": 2.00, "label": "DEF", "at": "2020-01-01 00:00+00"}') \gset
SELECT is(count(*), 2::bigint, 'each run is listed once') FROM retention_runs WHERE policy = 'exports';
CALL takes('exports', 'partitions=1 rows=1', '2', 'marks are set and taken back under any spelling, in any zone');

CREATE TABLE retyped AS SELECT n AS id, 1 AS tenant, n AS run FROM generate_series(1, 2) n;
SELECT retention_add_policy('retyped', dataset_by => 'tenant', partition_by => 'run', export_only => true),
       retention_set_override('retyped', '{"tenant": 1}', forever => true) \gset
ALTER TABLE retyped ALTER tenant TYPE text, ALTER run TYPE text;
SELECT retention_alter_policy('retyped') \gset
SELECT retention_remove_override('retyped', '{"tenant": "1"}'), retention_mark_exported('retyped', '{"tenant": "1", "run": "1"}') \gset
CALL takes('retyped', 'partitions=1 rows=1', '2', 'keys follow a change of type');

CREATE FUNCTION survives(value text, old text, new text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP TABLE IF EXISTS recast; CREATE TABLE recast AS SELECT %L::%s AS tenant, ago(10) AS at', value, old);
    PERFORM retention_add_policy('recast', dataset_by => 'tenant', time_column => 'at', expire_after => '1d'),
            retention_set_override('recast', jsonb_build_object('tenant', value), forever => true);
    EXECUTE format('ALTER TABLE recast ALTER tenant TYPE %1$s USING tenant::text::%1$s', new);
    PERFORM retention_alter_policy('recast');
    RETURN purged('recast') = 0;
END $$;
CREATE TYPE brand AS ENUM ('acme');
SELECT ok(survives(value, old, new), format('an override follows its dataset from %s to %s', old, new))
FROM (VALUES ('acme', 'char(8)', 'varchar(20)'), ('2020-01-01 10:00', 'timestamp', 'text'), ('10.0.0.1', 'inet', 'text'),
             ('acme', 'text', 'char(8)'), (NULL, 'integer', 'text'), ('2020-01-01', 'date', 'varchar'),
             ('acme', 'brand', 'citext'), ('acme', 'text', 'brand')) v (value, old, new);

CREATE TYPE tier AS ENUM ('free', 'paid');
CREATE TABLE plans AS SELECT 1 AS id, 'paid'::tier AS tier, date '2020-01-01' AS day;
SELECT retention_add_policy('plans', dataset_by => 'tier', partition_by => 'day', expire_after => '1d'),
       retention_set_override('plans', '{"tier": "paid"}', forever => true),
       retention_record_run('plans', '{"tier": "paid", "day": "2020-01-01"}') \gset
ALTER TYPE tier RENAME VALUE 'paid' TO 'gold';
SELECT refuses($$SELECT retention_apply('plans')$$, 'override of policy "plans".*paid', 'a key that no longer fits fails the pass, by name');
SELECT refuses($$SELECT retention_alter_policy('plans')$$, 'retention_remove_override.*paid', 'an alter does not drop such an override');
SELECT retention_remove_override('plans', '{"tier": "paid"}') \gset
SELECT refuses($$SELECT retention_apply('plans')$$, 'stored run of policy "plans"', 'it can be removed');
SELECT retention_alter_policy('plans') \gset
CALL takes('plans', 'partitions=1 rows=1', '', 'and an alter forgets such a run');

SELECT * FROM finish();
