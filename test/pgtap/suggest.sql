-- retention_suggest().
SET client_min_messages = error;
SELECT no_plan();

SELECT is_empty('SELECT FROM retention_suggest()', 'catalogs and the tables of extensions are not listed');

-- Two years, a row for each day.
CREATE VIEW days AS SELECT n, now() - n * interval '1 day' AS t, extract(epoch FROM now())::bigint - n * 86400 AS s
                    FROM generate_series(1, 730) n;
CREATE FUNCTION v7(s bigint) RETURNS uuid RETURN (lpad(to_hex(s * 1000), 12, '0') || '70008000000000000000')::uuid;
CREATE DOMAIN moment AS timestamptz;
CREATE TABLE "Sign'up" AS SELECT t - interval '20 years' AS "birthDate", t AS "updatedAt", t::moment AS "createdAt" FROM days;
CREATE TABLE accounts AS SELECT t AS password_expires_at, t AS deleted_at, t::timestamp AS inserted_at FROM days;
CREATE TABLE sessions AS SELECT t AS created_at, t AS expires_at FROM days;
CREATE TABLE notes AS SELECT CASE WHEN n < 50 THEN t END AS expires_at, timestamptz '1970-01-01Z' AS created_at, t AS changed FROM days;
CREATE TABLE orders AS SELECT t::date AS ship_date, t::date AS order_date FROM days;
CREATE TABLE seconds AS SELECT s AS user_id, CASE WHEN n % 10 > 0 THEN s ELSE 0 END::int AS mtime FROM days;
CREATE TABLE millis AS SELECT s * 1000 AS x FROM days;
CREATE TABLE nanos AS SELECT s * 1000000000 AS ts FROM days;
CREATE TABLE uuids AS SELECT gen_random_uuid() AS token, v7(s - 99999999) AS parent_id, v7(s) AS id, t AS updated_at FROM days;
CREATE TABLE texts AS SELECT md5(n::text) AS body, to_char(t, 'YYYY-MM-DD"T"HH24:MI:SSOF') AS logged FROM days;
CREATE TABLE digits AS SELECT to_char(t, 'YYYYMMDD')::int AS dt FROM days;
CREATE TABLE no_time AS SELECT s AS id, s AS size, s - 400000000 AS population, 638000000000000000 + n AS created_ticks,
                               t::date AS date_of_birth FROM days;
CREATE TABLE parted (created_at timestamptz, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE parted_old PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (now() - interval '100 days');
CREATE TABLE parted_new (at timestamptz, created_at timestamptz);
ALTER TABLE parted ATTACH PARTITION parted_new DEFAULT;
INSERT INTO parted SELECT now(), t FROM days;
CREATE INDEX ON parted (at);
SELECT format('ANALYZE %s', oid::regclass) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' \gexec
CREATE TABLE unanalyzed WITH (autovacuum_enabled = off) AS SELECT s AS created, t AS seen FROM days;
CREATE TEMP TABLE found AS SELECT * FROM retention_suggest();

SELECT bag_eq('SELECT relation::text, time_column, time_format FROM found',
              $$VALUES ('"Sign''up"', 'createdAt', NULL), ('accounts', 'inserted_at', NULL), ('sessions', 'expires_at', NULL),
                       ('notes', 'changed', NULL), ('orders', 'order_date', NULL), ('seconds', 'mtime', 'epoch'),
                       ('millis', 'x', 'epoch_ms'), ('nanos', 'ts', 'epoch_ns'), ('uuids', 'id', 'uuidv7'),
                       ('texts', 'logged', 'iso'), ('digits', 'dt', 'YYYYMMDD'), ('no_time', NULL, NULL),
                       ('parted', 'at', NULL), ('unanalyzed', 'seen', NULL)$$, 'the likeliest time of each table');
SELECT is(remaining('found WHERE indexed', 'relation'), 'parted', 'whether it is indexed');
SELECT is(remaining('found WHERE call IS NULL', 'relation'), 'no_time', 'no time, no call');
SELECT is(remaining('found WHERE row_estimate IS DISTINCT FROM 730', 'relation'), 'unanalyzed', 'the rows, those of leaves included');
SELECT ok(num_nulls(row_estimate, oldest, due_rows, due_bytes) = 4, 'what is unknown is NULL') FROM found WHERE relation = 'unanalyzed'::regclass;
SELECT is_empty($$SELECT * FROM found WHERE row_estimate = 730 AND call IS NOT NULL
                  AND (oldest BETWEEN now() - interval '732 days' AND now() - interval '728 days'
                       AND abs(due_bytes - total_bytes * due_rows / 730) < total_bytes / 100) IS NOT TRUE$$, 'the oldest time, and the bytes');
SELECT results_eq('SELECT total_bytes FROM retention_suggest()', 'SELECT total_bytes FROM found ORDER BY 1 DESC', 'largest first');
SELECT ok(due_rows BETWEEN 695 AND 705 AND call ~ '30 days', 'another period') FROM retention_suggest('30d') WHERE relation = 'parted'::regclass;
SELECT refuses('SELECT retention_suggest(NULL)', 'expire_after must not be null', 'no period');

BEGIN;
SELECT count(*) FROM retention_suggest() \gset
SELECT is_empty($$SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation IN (SELECT relation FROM found)$$, 'no table is opened');
COMMIT;

CREATE ROLE suggest_owner;
ALTER TABLE orders OWNER TO suggest_owner;
ALTER TABLE sessions OWNER TO suggest_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE suggest_owner;
SELECT bag_eq('SELECT relation::text, oldest IS NULL FROM retention_suggest()', $$VALUES ('orders', false), ('sessions', true)$$,
              'a role gets its own tables, and no values that row security hides');
RESET ROLE;
ALTER TABLE sessions DISABLE ROW LEVEL SECURITY;

SET search_path = '';
DO $$DECLARE s record; BEGIN FOR s IN SELECT call FROM found WHERE call IS NOT NULL LOOP EXECUTE s.call; END LOOP; END$$;
RESET search_path;
SELECT results_eq('SELECT count(*), bool_and(paused) FROM retention_policies', 'VALUES (13::bigint, true)', 'each call adds a paused policy');
SELECT is_empty($$SELECT p.policy, due_rows, d.row_count FROM found JOIN retention_policies p USING (relation), retention_apply(p.policy, dry_run => true) d
                  WHERE abs(due_rows - d.row_count) > 10$$, 'whose dry run agrees with due_rows');

CREATE TABLE heir () INHERITS (accounts);
SELECT retention_add_related('seconds', 'no_time', join_on => 'id = user_id') \gset
ALTER TABLE millis ADD UNIQUE (x);
CREATE TABLE cascaded (x bigint REFERENCES millis (x) ON DELETE CASCADE, at date);
SELECT is_empty('SELECT FROM retention_suggest()', 'related, inheriting and cascaded tables are reached');

ALTER TABLE notes RENAME TO old_notes;
CREATE TABLE notes (at date);
DO $$BEGIN EXECUTE (SELECT call FROM retention_suggest()); END$$;
SELECT is(policy, 'notes_2', 'a name that is taken is avoided') FROM retention_policies WHERE relation = 'notes'::regclass;

CREATE SCHEMA spelt;
CREATE TABLE spelt.hours AS SELECT to_char(t, 'YYYYMMDDHH24')::int AS created_at FROM days;
CREATE TABLE spelt.text_hours AS SELECT to_char(t, 'YYYYMMDDHH24') AS created_at FROM days;
CREATE TABLE spelt.minutes AS SELECT to_char(t, 'YYYYMMDDHH24MI')::bigint AS created_at FROM days;
CREATE TABLE spelt.seconds AS SELECT to_char(t, 'YYYYMMDDHH24MISS')::numeric AS created_at FROM days;
CREATE TABLE spelt.by_chance AS SELECT 1712120000 AS created_at FROM days;
ANALYZE spelt.hours, spelt.text_hours, spelt.minutes, spelt.seconds, spelt.by_chance;
SELECT bag_eq($$SELECT relation::text, time_format FROM retention_suggest() WHERE oldest < now() - interval '1 year'$$,
              $$VALUES ('spelt.hours', 'YYYYMMDDHH24'), ('spelt.text_hours', 'YYYYMMDDHH24'), ('spelt.minutes', 'YYYYMMDDHH24MI'),
                       ('spelt.seconds', 'YYYYMMDDHH24MISS'), ('spelt.by_chance', 'epoch')$$, 'digits that spell a time are told from epochs');

SELECT * FROM finish();
