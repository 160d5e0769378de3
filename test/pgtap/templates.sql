-- Templates: each tenant goes by its own tables, and one that does not fit stops no other.
SELECT no_plan();

CREATE PROCEDURE tenant(name text, pinned int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %1$I; CREATE TABLE %1$I.pins (id) AS VALUES (%2$s);
                    CREATE TABLE %1$I.scans AS SELECT n AS id, timestamptz ''2020-01-01'' AS at FROM generate_series(1, 3) n;
                    CREATE TABLE %1$I.findings AS SELECT id FROM %1$I.scans', name, pinned);
END $$;
CREATE VIEW copies AS SELECT policy FROM retention_policies WHERE template IS NOT NULL;
CREATE FUNCTION trouble(name text) RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(': ', state, problem) FROM retention_health WHERE policy = name);

CALL tenant('public', 3);
CALL tenant('t_a', 1);
CALL tenant('t_B b', 2);
CALL tenant('t_no_pins', 1);
DROP TABLE t_no_pins.pins;
CALL tenant('t_no_time', 1);
ALTER TABLE t_no_time.scans DROP at;
CALL tenant('t_other_pins', 1);
ALTER TABLE t_other_pins.pins RENAME id TO scan;
SELECT retention_add_policy('t_a.scans', time_column => 'at', expire_after => '1 year',
           keep_if => 'id IN (SELECT id FROM pins)', search_path => 't_a, public'),
       retention_add_related('t_a.scans', 't_a.findings', join_on => 'id = t_a.scans.id + 0', only_where => 'id <> (SELECT id + 1 FROM T_A . pins)'),
       retention_use_as_template('t_a.scans', ' t_* ') \gset
SELECT is(remaining('copies', 'policy'), 't_B b.scans', 'only a schema that fits gets a copy');
SELECT matches(trouble('t_a.scans'), 'not fit 3 schemas: t_no_pins .*[.]pins".*t_no_time .*"at".*t_other_pins .*other columns', 'health names the others, and why');
SELECT is(status, 'waiting', 'a new copy waits') FROM retention_apply('t_B*');
SELECT purged('t_B b.scans') \gset
SELECT is(remaining('"t_B b".scans') || '/' || remaining('"t_B b".findings'), '2/2 3', 'plain and qualified names are the tenant''s');

DROP SCHEMA t_no_time, t_other_pins CASCADE;
CREATE TABLE t_no_pins.pins (id) AS VALUES (3);
SELECT count(*) FROM retention_apply(dry_run => true) \gset
SELECT is(remaining('copies', 'policy'), 't_B b.scans', 'a dry run makes no copy');
SELECT count(*) FROM retention_apply() \gset
SELECT is(trouble('t_a.scans') || ' ' || remaining('copies', 'policy'), 'ok t_B b.scans t_no_pins.scans', 'a pass serves a schema that has come to fit');

ALTER TABLE t_a.scans ADD starred boolean;
ALTER TABLE "t_B b".scans ADD starred boolean;
SELECT retention_alter_policy('t_a.scans', keep_if => 'starred'), retention_remove_related('t_a.scans', 't_a.findings') \gset
SELECT is(keep_if, 'starred', 'a change reaches the copies') FROM retention_policies WHERE policy = 't_B b.scans';
SELECT is(remaining('retention_related', 'policy'), 't_no_pins.scans', 'so does one of related tables');
SELECT refuses($$SELECT purged('t_no_pins.scans')$$, 'last change of its template', 'a copy that missed it takes no row');
ALTER TABLE t_no_pins.scans ADD starred boolean;
CALL retention_apply_batched(due_only => true);
SELECT matches(trouble('t_no_pins.scans'), '^waiting', 'until it can follow');

SELECT retention_alter_policy('t_B b.scans', expire_after => '5 years'), retention_remove_policy('t_no_pins.scans'),
       retention_alter_policy('t_a.scans', expire_after => '2 years') \gset
SELECT is(remaining('retention_policies', $$concat_ws(',', policy, expire_after, template)$$ || ' COLLATE "C"'),
    't_B b.scans,5 years t_a.scans,2 years', 'an altered copy is cut loose, and a removed one stays away');

CALL tenant('t_c', 1);
ALTER TABLE t_c.scans ADD starred boolean;
SELECT definition FROM retention_policies WHERE policy = 't_a.scans' \gset
SELECT retention_remove_policy('t_a.scans') \gset
SELECT lives_ok(:'definition', 'the definition of a template runs');
SELECT lives_ok(string_agg(definition, ''), 'again, with those of its copies') FROM retention_policies;
SELECT is(remaining('copies', 'policy'), 't_c.scans', 'it is a template again, and a removed copy still stays away');

SELECT refuses($$SELECT retention_add_related('t_a.scans', 'public.findings', join_on => 'id')$$, 'outside its schema', 'tenants share no related table');
SELECT refuses($$SELECT retention_alter_policy('t_a.scans', keep_if => 'id::text = ''t_a''')$$, 'names its schema', 'nor the template''s name as a value');
SELECT refuses($$SELECT retention_use_as_template('t_a.scans', ' ')$$, 'empty', 'an empty pattern');
SELECT retention_use_as_template('t_a.scans', 'x*') \gset
SELECT matches(trouble('t_a.scans'), 'matches no other schema', 'a pattern that matches nothing');
SELECT retention_use_as_template('t_a.scans', NULL), retention_resume('t_a.scans') \gset
SELECT is(trouble('t_a.scans'), 'never run', 'NULL ends it');

-- A template in "public", which stays on the path.
CALL tenant('u_own', 1);
CALL tenant('u_bare', 1);
DROP TABLE u_bare.pins;
CALL tenant('u_no_function', 1);
CREATE FUNCTION public.pinned(int) RETURNS boolean LANGUAGE sql STABLE RETURN $1 IN (TABLE public.pins);
CREATE FUNCTION u_own.pinned(int) RETURNS boolean LANGUAGE sql STABLE RETURN $1 = 2;
SELECT retention_add_policy('scans', time_column => 'at', expire_after => '1 year', keep_if => 'id IN (TABLE pins) OR pinned(id)', paused => true),
       retention_use_as_template('scans', 'u_*') \gset
SELECT matches(trouble('scans'), '2 schemas: u_bare .*"pins".*u_no_function .*pinned', 'the template''s tables and functions stand in for no tenant''s');
SELECT matches(trouble('u_own.scans'), '^paused', 'the copy of a paused template is paused');
SELECT retention_resume('u_own.scans'), purged('u_own.scans') \gset
SELECT is(remaining('u_own.scans'), '1 2', 'and then goes by its own');
SELECT retention_remove_policy('scans') \gset
SELECT is(remaining($$retention_policies WHERE policy ~ '^u_' AND template IS NULL$$, 'policy'), 'u_own.scans', 'copies outlive their template');

CREATE ROLE templates_owner;
CALL tenant('v_mine', 1);
CALL tenant('v_theirs', 1);
GRANT USAGE ON SCHEMA v_mine, v_theirs TO templates_owner;
ALTER TABLE v_mine.scans OWNER TO templates_owner;
SELECT retention_add_policy('v_mine.scans', time_column => 'at', expire_after => '1 year'), retention_use_as_template('v_mine.scans', 'v_*') \gset
SELECT matches(trouble('v_mine.scans'), 'v_theirs .*may not manage', 'the owner''s rights count, not the caller''s');
DROP OWNED BY templates_owner;
DROP ROLE templates_owner;

DO $$BEGIN FOR n IN 1..20 LOOP CALL tenant('w_' || n, 1); END LOOP; END$$;
SELECT retention_add_policy('w_1.scans', time_column => 'at', expire_after => '1 year', keep_if => 'id IN (TABLE w_1.pins)') \gset
BEGIN;
SELECT retention_use_as_template('w_1.scans', 'w_*') \gset
SELECT is(count(DISTINCT relnamespace), 1::bigint, 'tenants'' tables do not fill the lock table')
FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE pid = pg_backend_pid() AND relnamespace::regnamespace::text ~ '^w_';
COMMIT;

SELECT * FROM finish();
