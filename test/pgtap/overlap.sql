-- Overlap views and masks within one database.  The procedures commit, so there is no BEGIN.
SET client_min_messages = warning;
SELECT no_plan();

CREATE TABLE hot (day date, copy text DEFAULT 'hot');
CREATE TABLE warm (copy text DEFAULT 'warm', extra int, day date);
CREATE TABLE cold (day date, copy text DEFAULT 'cold');
INSERT INTO hot SELECT date '2026-01-01' + d FROM generate_series(2, 4) d, generate_series(1, 2);
INSERT INTO warm (day) SELECT date '2026-01-01' + d FROM generate_series(1, 2) d, generate_series(1, 2);
INSERT INTO cold SELECT date '2026-01-01' + d FROM generate_series(0, 3) d, generate_series(1, 2);

CREATE FUNCTION served() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT string_agg(concat(to_char(day, 'FMDD'), copy, n), ' ' ORDER BY day)
            FROM (SELECT day, copy, count(*) n FROM events GROUP BY 1, 2) s);
END $$;

SELECT is(retention_create_overlap('events', ' DAY ', '{hot,warm,cold}')::text, 'events', 'create');
SELECT is(served(), '1cold2 2warm2 3hot2 4hot2 5hot2', 'each member comes once, from its best source');
SELECT is(retention_create_overlap('public.Events', 'day', '{hot,warm,cold}')::text, 'events',
          'creating it again changes nothing');
SELECT results_eq('SELECT member, source::text FROM retention_routes ORDER BY 1',
                  $$VALUES ('2026-01-01', 'cold'), ('2026-01-02', 'warm')$$, 'retention_routes');

INSERT INTO hot VALUES ('2026-01-06');
INSERT INTO cold VALUES ('2026-01-07'), (NULL);
SELECT is(served(), '1cold2 2warm2 3hot2 4hot2 5hot2 6hot1', 'only the first source shows at once');
CALL retention_refresh_overlap('events');
SELECT is(served(), '1cold2 2warm2 3hot2 4hot2 5hot2 6hot1 7cold1 cold1', 'the rest after a refresh');
INSERT INTO hot VALUES (NULL);
CALL retention_refresh_overlap('events');
SELECT is((SELECT string_agg(copy, ' ') FROM events WHERE day IS NULL), 'hot', 'NULL is a member');
CALL retention_mask('hot', 'day', '{NULL}') \gset
SELECT is((SELECT string_agg(copy, ' ') FROM events WHERE day IS NULL), 'cold', 'it can be masked');
CALL retention_unmask('hot', 'day', '{NULL}') \gset
SELECT is((SELECT string_agg(copy, ' ') FROM events WHERE day IS NULL), 'hot', 'and unmasked');
DELETE FROM hot WHERE day IS NULL OR day > '2026-01-05';
DELETE FROM cold WHERE day IS NULL OR day > '2026-01-05';
CALL retention_refresh_overlap('events');
SELECT is((SELECT count(*) FROM retention_routes), 2::bigint, 'routes to nothing are dropped');

-- Masking
SET DateStyle = 'German';
CALL retention_mask('hot', 'day', '{03.01.2026, 20260104, 2026-01-04}') \gset
SELECT is(concat_ws(' ', :'success', :'succeeded', :'failed'), 't {local} {}', 'the report');
SELECT is(served(), '1cold2 2warm2 3warm2 4cold2 5hot2', 'masked members move to the next source');
RESET DateStyle;
SELECT results_eq('SELECT relation::text, member_column, member, state, policy FROM retention_masks ORDER BY 3',
                  $$VALUES ('hot', 'day', '2026-01-03', 'masked', NULL), ('hot', 'day', '2026-01-04', 'masked', NULL)$$,
                  'retention_masks');
CALL retention_mask('hot', 'day', '{2026-01-03}') \gset
SELECT is((SELECT count(*) FROM retention_masks), 2::bigint, 'masking twice is masking once');
CALL retention_mask('warm', 'day', '{2026-01-03}', require_copy => true) \gset
CALL retention_refresh_overlap('events');
SELECT is(served(), '1cold2 2warm2 3cold2 4cold2 5hot2', 'a refresh honours all masks');

CALL retention_mask('cold', 'day', '{2026-01-03}', require_copy => true) \gset
SELECT matches(:'success' || (:'failed'::jsonb ->> 'local'), '^fforbidden.*copy of member ''2026-01-03''',
               'a masked copy is no copy');
SELECT is_empty($$SELECT FROM retention_masks WHERE relation = 'cold'::regclass$$, 'and no mask is left');
CALL retention_mask('hot', 'day', '{2026-01-05}') \gset
SELECT is(served(), '1cold2 2warm2 3cold2 4cold2', 'masking the only copy hides it');
SELECT is((SELECT count(*) FROM retention_routes WHERE source IS NULL), 1::bigint, 'as its route shows');
INSERT INTO cold VALUES ('2026-01-05'), ('2026-01-05');
CALL retention_mask('hot', 'day', '{2026-01-05}') \gset
SELECT is(served(), '1cold2 2warm2 3cold2 4cold2 5cold2', 'masking refreshes the members that it names');

SELECT retention_create_overlap('later', 'day', '{hot,cold}') \gset
SELECT is(remaining('later', 'copy'), 'cold', 'a new view honours the masks');
DROP VIEW later;

-- Unmasking
DELETE FROM hot WHERE ctid = (SELECT min(ctid) FROM hot WHERE day = '2026-01-04');
\set ON_ERROR_STOP off
\set VERBOSITY terse
CALL retention_unmask('hot', 'day', '{2026-01-03, 2026-01-04}');
\set ON_ERROR_STOP on
SELECT matches(:'LAST_ERROR_MESSAGE'::text, 'partly purged member ''2026-01-04''', 'a partly purged member');
SELECT is(served(), '1cold2 2warm2 3cold2 4cold2 5cold2', 'stays masked, as do the others');
CALL retention_unmask('hot', 'day', '{2026-01-04}', force => true) \gset
SELECT is(served(), '1cold2 2warm2 3cold2 4hot1 5cold2', 'unless forced');
DELETE FROM hot WHERE day = '2026-01-05';
CALL retention_unmask('hot', 'day', '{2026-01-03, 2026-01-05}') \gset
SELECT is(served(), '1cold2 2warm2 3hot2 4hot1 5cold2', 'a whole member returns; a purged one does not');
INSERT INTO hot VALUES ('2026-01-01');
CALL retention_unmask('hot', 'day', '{2026-01-01}') \gset
SELECT is(:'success' || served(), 't1cold2 2warm2 3hot2 4hot1 5cold2', 'what is not masked is left alone');

-- Forbidden requests and bad input
CALL retention_mask('hot', 'copy', '{hot}') \gset
SELECT matches(:'success' || :'failed', '^f.*local.*not the routing column.*day', 'another column');
CREATE TABLE lonely (day date, copy varchar, tags text[], doc json);
CALL retention_mask('lonely', 'day', '{2026-01-01}') \gset
SELECT matches(:'success' || :'failed', '^f.*in no overlap', 'a table in no overlap');

SELECT refuses(statement, pattern, statement) FROM (VALUES
    ($$SELECT retention_create_overlap('events', 'day', '{hot,cold}')$$, 'other sources.*DROP VIEW'),
    ($$SELECT retention_create_overlap('events', 'copy', '{hot,warm,cold}')$$, 'another member_column'),
    ($$SELECT retention_create_overlap('lonely', 'day', '{hot,cold}')$$, 'already exists'),
    ($$SELECT retention_create_overlap('v', 'dya', '{hot,cold}')$$, 'dya.*member_column'),
    ($$SELECT retention_create_overlap('v', 'day', '{warm,cold}')$$, 'cold has no column "extra"'),
    ($$SELECT retention_create_overlap('v', 'day', '{hot,lonely}')$$, '"copy" has type character varying'),
    ($$SELECT retention_create_overlap('v', 'day', '{hot,hot}')$$, 'twice'),
    ($$SELECT retention_create_overlap('v', 'day', '{hot,events}')$$, 'a view'),
    ($$SELECT retention_create_overlap('v', 'day', '{}')$$, 'sources must not be empty'),
    ($$SELECT retention_create_overlap('v', 'day', '{hot,NULL}')$$, 'null'),
    ($$SELECT retention_create_overlap(NULL, 'day', '{hot}')$$, 'name must not be null'),
    ($$SELECT retention_create_overlap('v', 'tags', '{lonely}')$$, 'cannot route'),
    ($$SELECT retention_create_overlap('v', 'doc', '{lonely}')$$, 'cannot route'),
    ($$SELECT retention_create_overlap('pg_temp.v', 'day', '{hot}')$$, 'temporary'),
    ($$CALL retention_refresh_overlap('hot')$$, 'not an overlap view'),
    ($$CALL retention_refresh_overlap('events')$$, 'transaction block'),
    ($$CALL retention_mask('hot', 'day', '{2026-01-01}')$$, 'transaction block'),
    ($$CALL retention_mask('hot', 'dya', '{2026-01-01}')$$, 'dya'),
    ($$CALL retention_mask('hot', 'day', '{soon}')$$, 'date.*soon'),
    ($$CALL retention_mask('hot', 'day', NULL)$$, 'members must not be null'),
    ($$CALL retention_mask('hot', 'day', '{}', retries => -1)$$, 'retries'),
    ($$CALL retention_mask('hot', 'day', '{}', wait => '-1 s')$$, 'wait must be'),
    ($$CALL retention_mask('hot', 'day', array_fill('x'::text, '{100001}'))$$, 'limit is 100000'),
    ($$SELECT retention_add_query_node('hot', 'day', 'nowhere', 'hot')$$, '"nowhere" does not exist'),
    ($$SELECT retention_add_query_node('hot', 'day', 'local', 'hot')$$, 'cannot be added'),
    ($$SELECT retention_remove_query_node('hot', 'nowhere')$$, 'not a query node')
) v (statement, pattern);

-- Members are compared as their type compares them, and any text is data.
CREATE FUNCTION pair(name text, type text, first text[], second text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I AS SELECT unnest(%L::text[])::%s AS "M m", 1 AS copy', name || 1, first, type);
    EXECUTE format('CREATE TABLE %I AS SELECT unnest(%L::text[])::%s AS "M m", 2 AS copy', name || 2, second, type);
    PERFORM retention_create_overlap(name, 'M m', ARRAY[name || 1, name || 2]::regclass[]);
END $$;
CREATE DOMAIN code AS char(3);
CREATE TYPE mood AS ENUM ('sad', 'glad');
SELECT pair('num', 'numeric', '{1.0, 2}', '{1.00, 2.0}'), pair('cod', 'code', '{a, b}', '{a, b}'),
       pair('enu', 'mood', '{sad, glad}', '{sad, glad}'),
       pair('tim', 'timestamptz', '{2026-01-01 00:00Z}', '{2026-01-01 00:00Z}'),
       pair('txt', 'varchar(20)', ARRAY['', 'NULL', E'é"''%s\\\n,{'], ARRAY['', 'NULL', E'é"''%s\\\n,{']) \gset
CALL retention_mask('num1', '"M m"', '{1}') \gset
SELECT is(remaining('num', $$"M m" || ':' || copy$$), '1.00:2 2:1', '1 is 1.0 is 1.00');
CALL retention_unmask('num1', 'M m', '{1.000}') \gset
SELECT is(remaining('num', 'copy'), '1', 'also when unmasking');
CALL retention_mask('cod1', 'M m', '{a}') \gset
SELECT is(remaining('cod', '"M m"::text || copy'), 'a2 b1', 'a domain over char');
CALL retention_mask('enu1', 'M m', '{sad}') \gset
SELECT is(remaining('enu', '"M m"::text || copy'), 'glad1 sad2', 'an enum');
SET TimeZone = 'Asia/Tokyo';
CALL retention_mask('tim1', 'M m', '{2026-01-01 09:00}') \gset
SET TimeZone = 'America/Lima';
SELECT is(remaining('tim', 'copy'), '2', 'a time, in any zone');
CALL retention_mask('txt1', 'M m', ARRAY['', 'NULL', E'é"''%s\\\n,{']) \gset
SELECT is((SELECT sum(copy) FROM txt), 6::bigint, 'awkward text');

-- Rights
CREATE ROLE ann;
CREATE ROLE bob;
GRANT CREATE ON SCHEMA public TO ann;
SELECT id FROM _retention.overlap WHERE relation = 'events'::regclass \gset
CREATE VIEW summary AS SELECT count(*) AS n FROM events;
GRANT SELECT ON summary TO bob;
SET ROLE ann;
SELECT refuses(statement, pattern, 'a stranger: ' || left(statement, 32)) FROM (VALUES
    ($$CALL retention_mask('hot', 'day', '{2026-01-01}')$$, 'must be owner'),
    ($$CALL retention_unmask('warm', 'day', '{2026-01-03}')$$, 'must be owner'),
    ($$CALL retention_refresh_overlap('events')$$, 'must be owner'),
    ($$SELECT retention_create_overlap('mine', 'day', '{hot,cold}')$$, 'permission denied'),
    ($$SELECT retention_add_query_node('hot', 'day', 'q', 'hot')$$, 'must be owner'),
    ($$SELECT retention_remove_query_node('hot', 'q')$$, 'must be owner'),
    ($$CALL _retention.receive_request('hot', 'day', 'mask', '{2026-01-01}', 1, 100)$$, 'must be owner'),
    ($$CALL _retention.receive_request('warm', 'day', 'lift', '{2026-01-03}', 1, 100)$$, 'must be owner'),
    (format('SELECT _retention.listed_members(%L, 1, NULL::text)', :'id'), 'permission denied')
) v (statement, pattern);
SELECT is_empty('SELECT FROM retention_masks UNION ALL SELECT FROM retention_routes', 'sees nothing');
SET ROLE bob;
SELECT is((TABLE summary), 9::bigint, 'a view over the overlap needs no right on it');
RESET ROLE;
GRANT SELECT ON hot, cold TO ann;
SET ROLE ann;
SELECT retention_create_overlap('mine', 'day', '{hot,cold}') \gset
RESET ROLE;
CALL retention_mask('hot', 'day', '{2026-01-03}') \gset
SET ROLE ann;
SELECT is(remaining($$mine WHERE day = '2026-01-03'$$, 'copy'), 'cold', 'a mask reaches another role''s view');
RESET ROLE;
DROP VIEW mine, summary;

-- Schema changes
ALTER TABLE hot RENAME day TO dt;
ALTER TABLE hot RENAME TO hotter;
CALL retention_unmask('hotter', 'dt', '{2026-01-03}') \gset
SELECT is(served(), '1cold2 2warm2 3hot2 4hot1 5cold2', 'masks follow a renamed table and column');
CALL retention_refresh_overlap('events');
SELECT is(served(), '1hot1 2warm2 3hot2 4hot1 5cold2', 'and so do routes');
ALTER TABLE warm DROP day CASCADE;
DROP TABLE num1, cod1, enu1, tim1, txt1 CASCADE;
SELECT is_empty('SELECT FROM _retention.overlap UNION ALL SELECT FROM _retention.overlap_source
                 UNION ALL SELECT FROM _retention.route UNION ALL SELECT FROM _retention.mask
                 UNION ALL SELECT FROM _retention.received_mask', 'dropping leaves nothing behind');

SELECT * FROM finish();
