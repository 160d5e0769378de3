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

SELECT * FROM finish();
