-- Templates: shared names stay shared, and every kind of SQL in a policy is read in the tenant's schema.
SELECT no_plan();

CREATE FUNCTION trouble(name text) RETURNS text LANGUAGE sql RETURN (SELECT problem FROM retention_health WHERE policy = name);
CREATE FUNCTION copies(name text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(policy, ' ' ORDER BY policy) FROM retention_policies WHERE template = name);

CREATE TABLE public.pins (id) AS VALUES (1);
CREATE FUNCTION public.starred(int) RETURNS boolean LANGUAGE sql RETURN $1 = 2;
CREATE FUNCTION public.mine(int) RETURNS boolean LANGUAGE sql RETURN false;
SELECT format('CREATE SCHEMA %1$I; CREATE FUNCTION %1$I.mine(int) RETURNS boolean LANGUAGE sql RETURN $1 = 3;
               CREATE TABLE %1$I.s AS SELECT n AS id, date ''2020-01-01'' AS at FROM generate_series(1, 4) n', name)
FROM unnest('{z_a,z_fits,z_Function,z_lacks,z_table}'::text[]) name \gexec
CREATE TABLE z_table.pins (id int);
CREATE FUNCTION "z_Function".starred(int) RETURNS boolean LANGUAGE sql RETURN false;
DROP FUNCTION z_lacks.mine;
SELECT retention_add_policy('z_a.s', time_column => 'at', expire_after => '1 day', search_path => 'z_a, public',
           keep_if => 'id IN (TABLE pins) OR starred(id) OR mine(id) OR -id IN (TABLE public.pins) OR public.starred(-id)'),
       retention_use_as_template('z_a.s', 'z_*') \gset
SELECT is(copies('z_a.s'), 'z_fits.s', 'a schema in which a name means something else gets no copy');
SELECT matches(trouble('z_a.s'), 'z_table.pins hides', 'a table that hides a shared one is named');
SELECT matches(trouble('z_a.s'), '"z_Function".starred hides', 'so is a function');
SELECT matches(trouble('z_a.s'), 'z_lacks [(]it has no function of its own in the place of z_a.mine', 'a shared function does not stand in for the tenant''s');
SELECT current_setting('search_path') AS path, set_config('search_path', 'z_a, ' || current_setting('search_path'), false) \gset
SELECT retention_alter_policy('z_a.s', keep_if => 'id IN (TABLE public.pins) OR public.starred(id) OR mine(id)') \gset
SELECT retention_resume('z_table.s') \gset
SELECT purged('z_table.s') \gset
SELECT is(remaining('z_table.s'), '1 2 3', 'qualified names stay shared');

CREATE TABLE z_fits.pins (id int);
SELECT retention_alter_policy('z_a.s', keep_if => 'id IN (TABLE pins)') \gset
SELECT is(state, 'broken', 'a copy does not take a change that it would misread') FROM retention_health WHERE policy = 'z_fits.s';

SELECT set_config('search_path', :'path', false) \gset

-- Several links, expressions in join_on, expire_if, on_purge and undo_for.
SELECT format('CREATE SCHEMA %1$I; CREATE TABLE %1$I.docs AS SELECT generate_series(1, 3) AS id; ALTER TABLE %1$I.docs ADD PRIMARY KEY (id);
               CREATE TABLE %1$I.trash (id) AS VALUES (%2$s); CREATE TABLE %1$I.log (what text);
               CREATE FUNCTION %1$I.tag(int) RETURNS text LANGUAGE sql IMMUTABLE RETURN %1$L || $1;
               CREATE FUNCTION %1$I.shift(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 - %2$s * 10;
               CREATE TABLE %1$I.refs (id, source, target) AS VALUES (1, ''k_b1'', 21), (2, ''k_b2'', 0), (3, '''', 22), (4, ''k_a2'', 12)',
              name, n)
FROM unnest('{k_a,k_b}'::text[]) WITH ORDINALITY t (name, n) \gexec
SELECT retention_add_policy('k_a.docs', expire_if => 'id IN (TABLE k_a.trash)', search_path => 'k_a',
                            on_purge => $$INSERT INTO k_a.log SELECT 'doc' || id FROM purged$$),
       retention_add_related('k_a.docs', 'k_a.refs', join_on => 'source = k_a.tag(id)',
                             on_purge => $$INSERT INTO log SELECT 'ref' || id FROM purged$$),
       retention_use_as_template('k_a.docs', 'k_*'),
       retention_add_related('k_a.docs', 'k_a.refs', join_on => 'k_a.shift(target) = id',
                             on_purge => $$INSERT INTO log SELECT 'ref' || id FROM purged$$) \gset
SELECT is(trouble('k_a.docs'), NULL, 'the tenant fits');
SELECT bag_eq($$SELECT join_on FROM retention_related WHERE policy = 'k_b.docs'$$,
              ARRAY['source = k_b.tag(id)', 'k_b.shift(target) = id'], 'the copy has both links');
SELECT retention_resume('k_b.docs') \gset
SELECT purged('k_b.docs') \gset
SELECT is(remaining('k_b.docs') || '/' || remaining('k_b.refs'), '1 3/1 4', 'expire_if and the joins go by the tenant''s objects');
SELECT is(remaining('k_b.log', 'what'), 'doc2 ref2 ref3', 'on_purge writes to the tenant''s table');
SELECT is_empty('TABLE k_a.log', 'and not to the template''s');

SELECT retention_remove_related('k_a.docs', 'k_a.refs'),
       retention_alter_policy('k_a.docs', undo_for => '2 days', reset => 'on_purge') \gset
INSERT INTO k_b.trash VALUES (3);
SELECT purged('k_b.docs') \gset
SELECT is(remaining('k_b.docs'), '1', 'the copy purges under undo_for');
SELECT count(*) FROM retention_restore('k_b.docs', since => now() - interval '1 hour') \gset
SELECT is(remaining('k_b.docs'), '1 3', 'the copy''s purge can be undone');

-- What a tenant's views and functions, types and strings still take from the template's schema.
SET check_function_bodies = off;
SELECT format($$CREATE SCHEMA %1$I; CREATE TYPE %1$I.kind AS ENUM (%2$L); CREATE TABLE %1$I.pins (id) AS VALUES (%2$s);
                CREATE TABLE %1$I.s AS SELECT n AS id, date '2020-01-01' AS at, NULL::r_a.kind FROM generate_series(1, 3) n;
                CREATE VIEW %1$I.kept AS TABLE %1$I.pins;
                CREATE FUNCTION %1$I.pinned(int) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT $1 IN (TABLE kept)'$$, name, n)
FROM unnest('{r_a,r_b}'::text[]) WITH ORDINALITY t (name, n) \gexec
CREATE FUNCTION public.relay(int) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN $1 IN (TABLE r_a.pins);
SELECT retention_add_policy('r_a.s', time_column => 'at', expire_after => '1 day', search_path => 'r_a, public',
                            keep_if => $$pinned(id) OR (kind = '1') IS TRUE$$),
       retention_use_as_template('r_a.s', 'r_*'), retention_resume('r_b.s') \gset
SELECT refuses(change || $$; SELECT purged('r_b.s')$$, 'broken.*' || cause, 'a copy takes no row while ' || description)
FROM (VALUES ('RETURN $1 IN (TABLE r_a.pins)', 'r_a.pins.*through r_b.pinned', 'its function reads the template''s table'),
             ($$AS 'SELECT $1 IN (TABLE "r_a" . PINS)'$$, 'r_a.pins', 'it does so in a body of text'),
             ($$SET search_path = r_a AS 'SELECT $1 IN (TABLE pins)'$$, 'r_a.pins', 'it has the template''s path'),
             ($$AS 'SELECT r_a.pinned($1)'$$, 'r_a.pinned', 'it calls the template''s function'),
             ($$AS 'SELECT relay($1)'$$, 'r_a.pins', 'a shared function reads for it'),
             ($$AS $f$SELECT query_to_xml(format('TABLE %I.pins', 'r_a'), true, true, '') IS NULL$f$ $$, 'r_a', 'it has the schema in a string')
     ) v (body, cause, description),
     concat('CREATE OR REPLACE FUNCTION r_b.pinned(int) RETURNS boolean LANGUAGE sql STABLE ', body) change;
SELECT refuses($$CREATE OR REPLACE VIEW r_b.kept AS TABLE r_a.pins; SELECT purged('r_b.s')$$, 'r_a.pins', 'or while its view does');
SELECT purged('r_b.s') \gset
SELECT is(remaining('r_b.s'), '2', 'otherwise it goes by its own, and a column may have the template''s type');

SELECT retention_alter_policy('r_a.s', keep_if => $$pg_relation_size('R_A.pins') > 0$$) \gset
SELECT matches(trouble('r_a.s'), 'r_b .*r_a.pins, which is the template''s', 'a regclass does not name the template''s table');
SELECT retention_alter_policy('r_a.s', keep_if => $$query_to_xml('TABLE R_A.pins', true, true, '') IS NULL$$) \gset
SELECT matches(trouble('r_a.s'), 'r_b .*r_a.pins', 'nor does a query in a string');

CREATE TABLE public.s (LIKE r_b.s);
CREATE TYPE public.spared AS ENUM ('1');
SELECT retention_remove_policy('r_a.s'), retention_remove_policy('r_b.s') \gset
SELECT retention_add_policy('public.s', time_column => 'at', expire_after => '1 day', keep_if => 'id::text = ANY (enum_range(NULL::spared)::text[])'),
       retention_use_as_template('s', 'r_b') \gset
SELECT matches(trouble('s'), 'r_b .*type public.spared', 'the labels of an enum in public do not stand in for the tenant''s');
CREATE TYPE r_b.spared AS ENUM ('2');
SELECT retention_use_as_template('s', 'r_b'), retention_resume('r_b.s'), purged('r_b.s') \gset
SELECT is(remaining('r_b.s'), '2', 'its own do');

SELECT * FROM finish();
