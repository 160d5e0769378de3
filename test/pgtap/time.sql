-- Where a policy finds its time, and how it reads it.  t0() is noon UTC on 30 June 2026.
\ir ../lib/agreement.sql
SET TimeZone = 'UTC';
SELECT no_plan();

-- Each value's fate under ten days, as x (expired), - (not yet) or ? (undated).  It is judged as a row, with and
-- without an index, and as a partition; the fates are given once if all agree.
CREATE FUNCTION fates(type text, format text, vals text[], zone text DEFAULT 'UTC', period text DEFAULT '10 days')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    judged text;
    gone text;
    undated bigint;
BEGIN
    EXECUTE format('CREATE TABLE sample AS SELECT id, v::%s FROM unnest($1) WITH ORDINALITY u (v, id)', type) USING vals;
    PERFORM retention_add_policy('sample', name => 'by id', partition_by => 'id', time_column => 'v', time_format => format,
                                 time_zone => zone, expire_after => period);
    PERFORM retention_add_policy('sample', time_column => 'v', time_format => format, time_zone => zone, expire_after => period);
    SELECT string_agg(CASE reason WHEN 'expire_after' THEN 'x' WHEN 'undated' THEN '?' ELSE '-' END, '' ORDER BY partition_key),
           count(*) FILTER (WHERE reason IN ('undated', 'far future'))
    INTO judged, undated FROM retention_preview('by id', t0());
    FOR indexed IN 0..1 LOOP
        BEGIN
            IF indexed = 1 THEN
                CREATE INDEX ON sample (v);
                SET LOCAL enable_seqscan = off;
            END IF;
            gone := concat_ws(' ', predicted('sample'), applied('sample'));
            IF gone <> rtrim(repeat(summary('done', 0, length(translate(judged, '-?', '')), 0, undated) || ' ', 2))
               OR EXISTS (SELECT FROM sample WHERE substr(judged, id::int, 1) = 'x') THEN
                judged := concat(judged, ', but as rows: ', gone, ', leaving ', remaining('sample'));
            END IF;
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
        END;
    END LOOP;
    DROP TABLE sample;
    RETURN judged;
END $$;

-- The cutoff is 2026-06-20 12:00 UTC, or 1781956800.
CREATE TABLE cases (type text, format text, zone text, vals text[], fates text);
INSERT INTO cases VALUES
    ('timestamptz', NULL, 'Asia/Tokyo', '{2026-06-20 12:00+00,2026-06-20 12:00:00.000001+00,infinity,-infinity,NULL}', 'x--x?'),
    ('timestamp', NULL, 'Asia/Tokyo', '{2026-06-20 21:00,2026-06-20 21:00:01,infinity,-infinity,294276-12-31 23:00}', 'x--x-'),
    ('date', NULL, 'UTC', '{2026-06-19,2026-06-20,infinity,-infinity,NULL,5000000-01-01}', 'x--x?-'),
    ('date', NULL, 'Pacific/Kiritimati', '{2026-06-20,2026-06-21}', 'x-'),
    ('integer', 'epoch', 'UTC', '{1781956800,1781956801,1,0,-5,NULL}', 'x-????'),
    ('integer', 'epoch', 'UTC', '{315532800,315532799,2147483647}', 'x??'),
    ('bigint', 'epoch_ms', 'UTC', '{1600000000000,1782700000,7289654399999,7289654400000}', 'x?-?'),
    ('timestamptz', NULL, 'Asia/Tokyo', '{0001-01-01Z,1753-01-01Z,1899-12-30Z,1900-01-01Z,1970-01-01Z,1970-01-01+09,1970-01-01+01,1970-01-01 00:00:01Z}', '??????xx'),
    ('timestamp', NULL, 'America/Lima', '{0001-01-01,1900-01-01,1970-01-01,1969-12-31 19:00,1970-01-02}', '????x'),
    ('timestamp', NULL, 'Asia/Kamchatka', '{0001-01-01,1753-01-01,1899-12-30,1900-01-01,1970-01-01}', '?????'),
    ('date', NULL, 'America/Lima', '{0001-01-01,1753-01-01,1899-12-30,1900-01-01,1970-01-01,1969-12-31,1970-01-02}', '?????xx'),
    ('integer', 'YYYYMMDD', 'Asia/Tokyo', '{19000101,19700101,19700102}', '??x'),
    ('text', 'iso', 'America/Lima',
     '{2026-06-20 12:00:00 UTC,2026-06-20 12:00:01 UTC,2026-06-20 12:00:00 +0000,2026-06-20 12:00:00 +0000 UTC,2026-06-20 12:00:00.000 +00:00,2026-06-20 14:00:00 +0200 CEST m=+0.01,2026-06-20T14:00:00+02:00[Europe/Paris],2020/01/05}', 'x-xxxxxx'),
    ('text', 'iso', 'UTC', '{2020-01-05 10:00:00 CST,2020-01-05 10:00:00 +0000 junk,2020/01-05,2020-01-05T10:00Z[UTC,1970-01-01T00:00:00Z}', '?????'),
    ('bigint', 'EPOCH_MS', 'UTC', '{1781956800000,1781956800001,0,9223372036854775807}', 'x-??'),
    ('bigint', 'epoch_us', 'UTC', '{1781956800000000,1781956800000001}', 'x-'),
    ('bigint', 'epoch_ns', 'UTC', '{1781956800000000000,1781956800000000001}', 'x-'),
    ('numeric', 'epoch', 'UTC', '{1781956800.0,1781956800.0000001,NaN,Infinity,0.0,1e30}', 'x-????'),
    ('float8', 'epoch', 'UTC', '{1781956799.5,1781956800.5,NaN,Infinity,-1}', 'x-???'),
    ('real', 'epoch', 'UTC', '{1781950000,1781960000,NaN}', 'x-?'),
    ('integer', 'YYYYMMDD', 'UTC', '{20260619,20260620,20260231,2026011,0,-20260101,20261301}', 'x-?????'),
    ('integer', 'YYYYMM', 'UTC', '{202605,202606,202600}', 'x-?'),
    ('smallint', 'YYYY', 'UTC', '{2025,2026,25}', 'x-?'),
    ('bigint', 'YYYYMMDDHH24MISS', 'Europe/Paris', '{20260620135959,20260620140001,20260101250000}', 'x-?'),
    ('numeric', 'YYYYMMDD', 'UTC', '{20260619.00,20260619.5,NaN}', 'x??'),
    ('text', NULL, 'UTC', '{2026-06-19,2026-06-20," 2026-01-01 ",2026-02-30,n/a,"",NULL,yesterday,01/02/2020,2026-1-1}', 'x-x???????'),
    ('text', 'iso', 'America/New_York',
     '{2026-06-20T12:00:00Z,2026-06-20T12:00:01Z,2026-06-20 08:00:00,2026-06-20 08:00:01,2026-06-20T17:30:00+05:30,2026-06-20T07:00:00.5-0500,2020-01-01T25:00:00,2020-01-01 junk}',
     'x-x-x-??'),
    ('text', 'iso', 'UTC', '{infinity,-infinity,epoch,now}', '????'),
    ('varchar(12)', 'yyyyMMdd', 'UTC', '{20260619,20260620,2026011,202601011,20260231," 20260101"}', 'x-???x'),
    ('char(14)', 'yyyy-MM-dd', 'UTC', '{2026-06-19,2026-06-20,2026/06/01,2026-06-1}', 'x-??'),
    ('text', 'YYYY-MM', 'UTC', '{2026-05,2026-06,2026-13,2026-05-01}', 'x-??'),
    ('text', 'DD.MM.YYYY', 'UTC', '{31.12.2025,01.01.2027,19.06.2026,20.06.2026,29.02.2025,29.02.2024}', 'x-x-?x'),
    ('text', 'YYYY-MM-DD HH24', 'UTC', '{2026-06-20 11,2026-06-20 12}', 'x-'),
    ('text', 'DD Mon YYYY', 'UTC', '{19 jun 2026,20 JUN 2026,01 Foo 2020}', 'x-?'),
    ('text', '"dt="YYYY/MM/DD', 'UTC', '{dt=2026/06/19,dt=2026/06/20,2026/01/01}', 'x-?'),
    ('text', 'epoch_ms', 'UTC', '{1781956800000," 1781956800001",999999999999,soon,0,-1,""}', 'x-x????'),
    ('uuid', 'uuidv7', 'UTC',
     ARRAY[lpad(to_hex(1781956800000), 12, '0') || '7fffbfffffffffffffff', lpad(to_hex(1781956800001), 12, '0') || '70008000000000000000',
           '00000001-0000-4000-8000-000000000000', '00000000-0000-0000-0000-000000000000'], 'x-??');
SELECT is(fates(type, format, vals, zone), fates, concat_ws(' ', type, format, zone)) FROM cases;

SET TimeZone = 'Pacific/Pago_Pago';
SET DateStyle = 'German, DMY';
SET IntervalStyle = 'sql_standard';
SET extra_float_digits = -10;
SELECT is_empty($$SELECT type, format FROM cases WHERE fates(type, format, vals, zone) <> fates$$,
                'the caller''s settings change none of these');
RESET DateStyle; RESET IntervalStyle; RESET extra_float_digits; SET TimeZone = 'UTC';

SELECT is(fates('timestamptz', NULL, '{2026-02-28 13:00+00,2026-02-28 13:00:01+00}', 'Europe/Berlin', '4 months'), 'x-',
          'months are counted on the clock of the policy''s zone');
SELECT is(fates('timestamptz', NULL, '{2026-06-30 12:00+00,2026-06-30 12:00:01+00}', period => '0 seconds'), 'x-', 'an expires_at column');
SELECT is(fates('bigint', 'epoch', '{1781956800,315532800}', period => '1000 years'), '--', 'a cutoff before 1970');
SELECT is(fates('text', 'YYYYMMDD', '{10250101,20200101}', period => '1000 years'), 'x-', 'or before 1100');

SELECT refuses(format('SELECT fates(%L, %L, %L)', type, format, vals), cause, description)
FROM (VALUES ('bigint', NULL, '{}', 'needs time_format', 'a number needs a format'),
             ('uuid', NULL, '{}', 'uuidv7', 'so does a uuid'),
             ('timestamptz', 'epoch', '{}', 'time_format', 'a timestamp takes none'),
             ('boolean', NULL, '{}', 'time_column', 'a type that holds no date'),
             ('time', NULL, '{}', 'time_column', 'nor does a time of day'),
             ('integer', 'YYYY-MM-DD', '{}', 'time_format', 'a pattern that no number matches'),
             ('bigint', 'epoch_ms', '{1781956800}', 'As seconds.*2026-06-20', 'seconds as milliseconds'),
             ('bigint', 'epoch', '{1781956800000,0}', 'As milliseconds.*2026-06-20', 'milliseconds as seconds'),
             ('text', 'epoch_ns', '{1781956800000000,x}', 'As microseconds.*2026-06-20', 'in text too'),
             ('integer', 'epoch', '{20260101}', 'YYYYMMDD', 'dates as seconds'),
             ('text', 'yyyy-MM-dd HH:mm:ss', '{}', 'YYYY-MM-DD HH24:MI:SS', 'Java''s minutes'),
             ('text', 'yyyyMMddHH', '{}', 'YYYYMMDDHH24', 'Java''s hours'),
             ('text', '%Y-%m-%d', '{}', '''YYYY-MM-DD''', 'strftime'),
             ('text', 'MM-DD', '{}', 'no year', 'no year'),
             ('text', 'unix', '{}', 'time_format.*epoch', 'an unknown format')) v (type, format, vals, cause, description);

CREATE TABLE ticks (id int, ms bigint);
SELECT retention_add_policy('ticks', time_column => 'ms', time_format => 'epoch_ms', expire_after => '1 day') \gset
INSERT INTO ticks VALUES (1, 1782800000);
CALL takes('ticks', 'skipped=1', '1', 'a pass keeps a value in another unit, and does not fail');

-- The implied time
CREATE TABLE daily (id int, day date, label text, loaded timestamptz);
INSERT INTO daily VALUES (1, '2026-06-26', '20260101', ago(0)), (2, '2026-06-27', '20260630', ago(50));
SELECT refuses($$SELECT retention_add_policy('daily', expire_after => '3d')$$, 'time_column.*day, loaded', 'without a time, the likely columns are listed');
SELECT refuses($$SELECT retention_add_policy('daily', partition_by => 'label', expire_after => '3d')$$, 'time_column', 'text is not taken for a time unasked');
SELECT refuses($$SELECT retention_add_policy('daily', partition_by => 'day, id', expire_after => '3d')$$, 'time_column', 'nor is one of two keys');
SELECT retention_add_policy('daily', name => 'label', partition_by => 'label', time_format => 'YYYYMMDD', expire_after => '3d') \gset
SELECT is((SELECT unit_time FROM retention_preview('label', t0()) WHERE verdict = 'purge'), '2026-01-02 00:00+00', 'a day''s time is its end');
SELECT retention_add_policy('daily', partition_by => 'day', expire_after => '3d') \gset
CALL takes('daily', 'partitions=1 rows=1', '2', 'three days keep today and the three dates before it');

CREATE TABLE jobs (id int, run int, opened timestamptz, closed timestamptz);
INSERT INTO jobs VALUES (1, 1, ago(40), NULL), (2, 1, ago(40), ago(1)), (3, 2, ago(40), NULL), (4, 2, NULL, NULL),
                        (5, 3, ago(50), ago(45)), (6, 4, ago(60), NULL);
SELECT retention_add_policy('jobs', partition_by => 'run', time_column => 'coalesce(closed, opened)', expire_after => '30d', keep_last => 2) \gset
SELECT is(reasons('jobs'), 'expire_after=1, keep_last=1, not expired=2, undated=2', 'a partition is as new as its newest row, and undated if any is');
CALL takes('jobs', 'partitions=1 rows=1 skipped=2', '1 2 3 4 5', 'an undated partition takes no place among the newest');

-- The zone is that of the session that added the policy.
CREATE TABLE shifts (id int, at timestamp, doc jsonb);
INSERT INTO shifts VALUES (1, '2026-06-29 20:00', '{"at": "2026-06-29 20:00"}'), (2, '2026-06-29 22:00', '{"at": "2026-06-29 22:00"}');
SET TimeZone = 'Asia/Seoul';
SELECT retention_add_policy('shifts', time_column => 'at', expire_after => '1 day', time_zone => 'Asia/Seoul') \gset
SELECT retention_add_policy('shifts', name => 'cast', time_column => $$(doc ->> 'at')::timestamptz$$, expire_after => '1 day') \gset
SELECT retention_add_policy('shifts', name => 'literal', time_column => 'at', expire_after => '0s',
                            only_where => $$at::date < '07/01/2026' AND at::text LIKE '2026-%' AND interval '-1 2:00' < '-1 day +3 hours'$$) \gset
SELECT predicted('literal') AS before \gset
SET TimeZone = 'America/Lima'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = 'sql_standard';
SELECT is(predicted('cast'), 'rows=1', 'an expression runs in the policy''s zone');
SELECT is(predicted('literal'), :'before', 'and reads its constants alike for every caller');
CALL takes('shifts', 'rows=1', '2', 'a timestamp is read in the policy''s zone');
SELECT is(current_setting('TimeZone') || current_setting('DateStyle'), 'America/LimaSQL, DMY', 'the caller keeps its settings');

CREATE TABLE mixed (id int, kind text, value text);
CREATE TABLE kinds AS SELECT 'day' AS kind;
CREATE FUNCTION is_day(kind text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN kind = 'day'; END$$;
INSERT INTO mixed VALUES (1, 'day', '2020-01-01'), (2, 'other', 'junk');
SELECT retention_add_policy('mixed', time_column => 'value::date', expire_after => '1d', only_where => 'kind IN (TABLE kinds)') \gset
CALL takes('mixed', 'rows=1', '2', 'a time is not read from rows that a subquery leaves out');
INSERT INTO mixed VALUES (1, 'day', '2020-01-01');
SELECT retention_alter_policy('mixed', only_where => 'is_day(kind)', keep_if => $$value::date < '2000-01-01'$$) \gset
CALL takes('mixed', 'rows=1', '2', 'nor, like keep_if, from those that a costly function does');

SELECT * FROM finish();
