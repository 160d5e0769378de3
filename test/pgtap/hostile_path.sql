-- Another role fills a schema on the search path with a twin of every function, aggregate and
-- operator of pg_catalog that could be imitated.  The extension's own SQL must call none of them.
CREATE ROLE planter;
CREATE SCHEMA planted AUTHORIZATION planter;
GRANT USAGE ON SCHEMA planted TO PUBLIC;
CREATE DOMAIN label AS text;

SET ROLE planter;
DO $$
DECLARE
    twin record;
    body constant text := 'LANGUAGE plpgsql IMMUTABLE AS ''BEGIN RAISE ''''a planted function was called''''; END''';
BEGIN
    FOR twin IN
        SELECT proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result
        FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace
          AND NOT EXISTS (SELECT FROM pg_type WHERE oid = ANY (proargtypes || prorettype) AND typtype = 'p'
                                                AND typname !~ '^any(element|array|nonarray|compatible.*)$')
    LOOP
        EXECUTE format('CREATE FUNCTION planted.%I(%s) RETURNS %s %s', twin.proname, twin.arguments, twin.result, body);
    END LOOP;
    FOR twin IN
        SELECT oid, oprname, oprleft::regtype AS a, oprright::regtype AS b, oprresult::regtype AS result
        FROM pg_operator
        WHERE oprkind = 'b' AND oprnamespace = 'pg_catalog'::regnamespace
          AND NOT EXISTS (SELECT FROM pg_type WHERE oid IN (oprleft, oprright) AND typtype = 'p')
        -- These have no twin in pg_catalog, so they win wherever their schema is on the path.
        UNION ALL
        SELECT row_number() OVER ()::oid, name, a, b, 'boolean'
        FROM unnest('{=,<>,<,<=,>,>=}'::name[]) name,
             (VALUES ('varchar'::regtype, 'varchar'::regtype), ('varchar', 'text'), ('text', 'varchar'), ('label', 'label'),
                     ('regclass', 'regclass'), ('regclass', 'oid'), ('oid', 'regclass'), ('oid', 'integer'), ('regrole', 'regrole'),
                     ('numeric', 'integer'), ('numeric', 'bigint'), ('bigint', 'numeric')) pairs (a, b)
    LOOP
        EXECUTE format('CREATE FUNCTION planted.operator_%s(%s, %s) RETURNS %s %s', twin.oid, twin.a, twin.b, twin.result, body);
        EXECUTE format('CREATE OPERATOR planted.%s (FUNCTION = planted.operator_%s, LEFTARG = %s, RIGHTARG = %s)',
                       twin.oprname, twin.oid, twin.a, twin.b);
    END LOOP;
    FOR twin IN SELECT * FROM unnest('{to_jsonb,unnest,array_agg,count,min,max,quote_literal}'::text[]) name,
                              unnest('{varchar,label,smallint[],varchar[],tid[]}'::regtype[]) type
    LOOP
        EXECUTE format('CREATE FUNCTION planted.%I(%s) RETURNS text %s', twin.name, twin.type, body);
    END LOOP;
END $$;
RESET ROLE;

CREATE TABLE seed AS
SELECT g AS id, ('t' || g % 2)::varchar AS tenant, ('r' || g / 2)::label AS run, t0() - g * interval '10 days' AS at,
       extract(epoch FROM t0() - g * interval '10 days')::bigint AS epoch, false AS pinned, true AS active, g = 9 AS disputed
FROM generate_series(0, 9) g;
SELECT format('CREATE TABLE %s (LIKE seed, PRIMARY KEY (id)); CREATE INDEX ON %1$s (tenant, run); INSERT INTO %1$s TABLE seed', name)
FROM unnest('{plain,numbers,ranked,runs,sized,archived,moved,child,target,scratch,imports}'::text[]) name \gexec
TRUNCATE target, imports;
ALTER TABLE imports DROP CONSTRAINT imports_pkey;
CREATE TABLE cascading (id int REFERENCES runs ON DELETE CASCADE, disputed boolean);
CREATE TABLE restricting (id int REFERENCES runs);
CREATE TABLE plans AS SELECT 't0'::varchar AS tenant, '1d'::text AS expire_after;
CREATE TABLE leaves (LIKE seed) PARTITION BY RANGE (at);
CREATE TABLE leaves_old PARTITION OF leaves FOR VALUES FROM (MINVALUE) TO ('2026-05-01');
CREATE TABLE leaves_new PARTITION OF leaves FOR VALUES FROM ('2026-05-01') TO (MAXVALUE);
INSERT INTO leaves TABLE seed;

-- From here on, this file itself uses no operator, and names the schema of each function.
SET search_path = planted, pg_catalog, public;
SELECT retention_add_policy('plain', time_column => 'at', expire_after => '45 days', keep_if => 'pinned', only_where => 'active') \gset
SELECT retention_add_policy('numbers', time_column => 'epoch', time_format => 'epoch', expire_after => '45 days', stop_above_percent => 90) \gset
SELECT retention_add_policy('ranked', dataset_by => 'tenant', time_column => 'at', keep_last => 2, overrides_from => 'TABLE plans') \gset
SELECT retention_set_override('ranked', '{"tenant": "t1"}', expire_after => '80 days') \gset
SELECT retention_add_policy('runs', dataset_by => 'tenant', partition_by => 'run', time_column => 'at', keep_last => 2, batch_rows => 1) \gset
SELECT retention_add_related('runs', 'child', only_where => 'active') \gset
SELECT retention_hold('runs', 'case', 'disputed') \gset
SELECT retention_hold('cascading', 'case', 'disputed') \gset
SELECT retention_add_policy('sized', dataset_by => 'tenant', max_total_rows => 7) \gset
SELECT retention_add_policy('archived', partition_by => 'run', archive_set => $$run = 'r0'$$) \gset
SELECT retention_add_policy('moved', time_column => 'at', expire_after => '45 days', move_to => 'target') \gset
SELECT retention_add_policy('leaves', expire_after => '45 days') \gset
SELECT retention_alter_policy('plain', batch_rows => 2) \gset
ALTER TABLE plain RENAME at TO seen;

CREATE TABLE public.previews AS SELECT v.* FROM retention_policies p, retention_preview(p.policy, tap.t0()) v;
CREATE TABLE public.findings AS SELECT * FROM retention_check();
CREATE TABLE public.predicted AS SELECT * FROM retention_apply(dry_run => true, as_of => tap.t0());
BEGIN;
SELECT pg_catalog.jsonb_object_agg(policy, row_count) AS atomic FROM retention_apply(as_of => tap.t0()) \gset
ROLLBACK;
CALL retention_apply_batched(as_of => '2026-06-30 12:00Z');
SELECT retention_drop_table_after('scratch', '0 seconds') \gset
SELECT retention_record_run('runs', '{"tenant": "t0", "run": "r9"}') \gset
SELECT retention_add_policy('imports', dataset_by => 'tenant', partition_by => 'id', keep_last => 1) \gset
SELECT retention_ingest('imports', 'SELECT at FROM seed', 'incremental', 'at', '{"tenant": "t0"}') \gset
CREATE TABLE public.listed AS
SELECT ARRAY(SELECT v::text FROM retention_policies v UNION ALL SELECT v::text FROM retention_health v
             UNION ALL SELECT v::text FROM retention_artifacts v UNION ALL SELECT v::text FROM retention_runs v
             UNION ALL SELECT v::text FROM retention_expiry v UNION ALL SELECT v::text FROM retention_related v
             UNION ALL SELECT v::text FROM retention_holds v);
SELECT retention_apply('scratch_ttl') \gset
RESET search_path;

\set expected '{"plain": 5, "numbers": 5, "ranked": 4, "runs": 5, "sized": 3, "archived": 8, "moved": 5, "leaves": 5}'
SELECT plan(5);
SELECT is(jsonb_object_agg(policy, row_count), :'expected', 'a dry run calls nothing that was planted') FROM predicted;
SELECT is(:'atomic'::jsonb, :'expected', 'nor does a pass');
SELECT is(jsonb_object_agg(policy, row_count), :'expected', 'nor a batched pass')
FROM retention_passes WHERE as_of = t0();
SELECT hasnt_table('scratch', 'nor a TTL');
SELECT throws_ok('SELECT planted.now()', 'a planted function was called', 'which would have shown');
SELECT * FROM finish();
