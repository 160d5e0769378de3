-- Times that must not expire a row: placeholders, wrong units, the far future, and periods that are missing.
\ir ../lib/agreement.sql
SET TimeZone = 'UTC';
SELECT no_plan();

CREATE FUNCTION yearly(relation regclass, format text DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN retention_add_policy(relation, time_column => 'at', time_format => format, expire_after => '1 year');
CREATE FUNCTION problem(name text) RETURNS text LANGUAGE sql RETURN (SELECT problem FROM retention_health WHERE policy = name);

-- Leaves
CREATE TABLE parts (id int, at date NOT NULL) PARTITION BY RANGE (at);
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES FROM (MINVALUE) TO ('1900-01-01');
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM ('1900-01-01') TO ('1970-01-01');
CREATE TABLE parts_2 PARTITION OF parts FOR VALUES FROM ('1970-01-01') TO ('2020-01-01');
CREATE TABLE parts_3 PARTITION OF parts FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
INSERT INTO parts VALUES (1, '0001-01-01'), (2, '1965-01-01'), (3, '1970-01-01'), (4, '2010-01-01'), (5, t0());
SELECT yearly('parts') \gset
CALL takes('parts', 'rows=2 skipped=2', '1 3 5', 'a leaf with a placeholder loses only its expired rows');
SELECT is(to_regclass('parts_1'), NULL, 'a leaf between placeholders is dropped');
SELECT is(problem('parts'), NULL, 'placeholders are no problem');

CREATE TABLE crowd AS SELECT id, CASE WHEN id <= 50 THEN timestamptz 'epoch' ELSE ago(400 + id) END AS at FROM generate_series(1, 55) id;
CREATE INDEX ON crowd (at);
SELECT retention_add_policy('crowd', time_column => 'at', expire_after => '1 year', batch_rows => 10) \gset
SELECT is(applied('crowd'), 'rows=5 skipped=50', 'more placeholders than a batch');
SELECT is(method, 'sweep', 'do not hold up a sweep') FROM retention_passes WHERE policy = 'crowd';
SELECT applied('crowd') \gset
SELECT matches(problem('crowd'), 'no row has a time', 'a table with nothing else is a problem');

CREATE TABLE capped (id, at) AS VALUES (1, ago(1)), (2, ago(2)), (3, 'epoch'), (4, 'epoch'), (5, '1960-01-01'), (6, '1950-01-01');
CREATE INDEX ON capped (at);
SELECT retention_add_policy('capped', time_column => 'at', keep_last => 3) \gset
CALL takes('capped', 'rows=1 skipped=2', '1 2 3 4 5', 'placeholders take no place among the newest rows');
SELECT is(method, 'sweep', 'in a sweep either') FROM retention_passes WHERE policy = 'capped';

-- Health
CREATE TABLE texts (id, at) AS VALUES (1, t0()::text), (2, NULL), (3, ''), (4, '0001-01-01 00:00:00 +0000 UTC');
CREATE TABLE units (id, at) AS VALUES (1, 1782700000000), (2, 0), (3, 253402300799000), (4, 9223372036854775807);
SELECT yearly('texts'), yearly('units', 'epoch_ms'),
       retention_add_policy('texts', name => 'keys', partition_by => 'at', time_format => 'iso', expire_after => '1 year'),
       retention_add_policy('units', name => 'ranked', time_column => 'at', time_format => 'epoch_ms', keep_last => 5) \gset
CREATE VIEW names (name) AS VALUES ('texts'), ('units'), ('keys'), ('ranked');
SELECT is(applied(name), 'skipped=3', name || ': placeholders are counted') FROM names;
SELECT is(problem(name), NULL, name || ': and are no problem') FROM names;
INSERT INTO texts VALUES (5, 'yesterday');
INSERT INTO units VALUES (5, 1782700000);
SELECT is(applied(name), 'skipped=4', name || ': so is an unreadable value') FROM names;
SELECT matches(problem(name), 'unreadable', name || ': which is one') FROM names;

-- Wrong units
CREATE TABLE wrong (at bigint);
INSERT INTO wrong VALUES (0), (-1), (253402300799), (9223372036854775807);
SELECT lives_ok($$SELECT yearly('wrong', 'epoch')$$, 'placeholders do not refuse a unit');
INSERT INTO wrong VALUES (extract(epoch FROM now()) * 1000);
SELECT lives_ok($$SELECT yearly('wrong', 'epoch'), retention_alter_policy('wrong', batch_rows => 5)$$, 'a policy is checked only when its time changes');
SELECT refuses($$SELECT retention_alter_policy('wrong', time_format => 'epoch_us')$$,
               current_date || '.*Use time_format => ''epoch_ms''', 'a unit that gives recent dates is recommended');
CREATE TABLE ticks (at) AS VALUES (639184176000000000);
SELECT refuses($$SELECT yearly('ticks', 'epoch_ms')$$, '^(?!.*epoch_ns).*1990-04.*NET ticks.*snowflake', 'one that gives old dates is not');
SELECT retention_add_policy('ticks', time_column => '(at - 621355968000000000) / 10', time_format => 'epoch_us', expire_after => '1 year') \gset
SELECT is(unit_time, t0(), 'ticks are read by an expression') FROM retention_preview('ticks', t0());

-- Zones
CREATE TABLE naive (at timestamp, day date, zoned timestamptz);
CREATE FUNCTION zone_from(session text, "column" text, given text DEFAULT NULL) RETURNS text LANGUAGE plpgsql SET TimeZone = 'UTC' AS $$
DECLARE
    name text := concat(session, "column", given);
BEGIN
    PERFORM set_config('TimeZone', session, true);
    PERFORM retention_add_policy('naive', name => name, time_column => "column", time_zone => given, expire_after => '1 day');
    RETURN (SELECT concat_ws(' ', time_zone, substring(description, '\(time zone .*\)')) FROM retention_policies WHERE policy = name);
END $$;
SELECT is(zone_from(session, "column", given), wanted, concat_ws(' ', session, "column", given))
FROM (VALUES ('Asia/Tokyo', 'at', NULL, 'UTC (time zone UTC)'), ('Europe/London', 'at', NULL, 'UTC (time zone UTC)'),
             ('America/Lima', 'at', NULL, 'America/Lima (time zone America/Lima)'),
             ('Asia/Tokyo', 'at', 'Asia/Tokyo', 'Asia/Tokyo (time zone Asia/Tokyo)'),
             ('Asia/Tokyo', 'day', NULL, 'Asia/Tokyo (time zone Asia/Tokyo)'),
             ('Asia/Tokyo', 'zoned', NULL, 'Asia/Tokyo')) v (session, "column", given, wanted);

-- The far future
CREATE TABLE states (id, at) AS VALUES (1, ago(3)), (2, ago(2)), (3, now() + '11 years'), (4, 'infinity');
SELECT retention_add_policy('states', time_column => 'at', keep_last => 1), retention_add_policy('states', name => 'aged', time_column => 'at', expire_after => '1 year') \gset
SELECT is(reasons('states'), 'far future=2, keep_last=1, not kept=1', 'the far future is not the newest');
CALL takes('states', 'rows=1 skipped=2', '2 3 4', 'it stays');
SELECT is(applied('aged'), 'skipped=1', 'where only age counts, infinity has just not expired');
SELECT matches(problem('aged'), 'ten years in the future', 'a sweep reports it too');
UPDATE states SET at = '9999-12-31' WHERE id = 3;
SELECT applied('aged') \gset
SELECT is(problem('aged'), NULL, 'the year 9999 is no problem');

-- Periods from a query
CREATE TABLE plans (tenant, days) AS VALUES (1, 0), (2, 3650), (3, 3650), (4, 3650);
CREATE TABLE events AS SELECT tenant AS id, tenant, ago(700) AS at FROM plans;
SELECT retention_add_policy('events', dataset_by => 'tenant', time_column => 'at', expire_after => '30 days',
                            overrides_from => 'SELECT tenant, make_interval(days => days) AS expire_after FROM plans') \gset
CALL takes('events', 'skipped=1', '1 2 3 4', 'a period of zero keeps');
UPDATE plans SET days = NULL WHERE tenant > 1;
SELECT is(status, 'stopped', 'too few periods stop a dry run') FROM retention_apply('events', dry_run => true);
SELECT is(status, 'stopped', 'and a pass') FROM retention_apply('events');
SELECT retention_resume() \gset
SELECT is(status, 'stopped', 'also after a resume without a name') FROM retention_apply('events');
SELECT matches(problem('events'), 'only 1 period, and gave 4.*retention_resume', 'health says why');
UPDATE plans SET days = 3650 WHERE tenant > 1;
CALL takes('events', 'skipped=1', '1 2 3 4', 'it goes on when they are back');
DELETE FROM plans WHERE tenant > 2;
CALL takes('events', 'rows=2 skipped=1', '1 2', 'half of them are enough');
TRUNCATE plans;
SELECT is(status, 'stopped', 'none is not') FROM retention_apply('events');
SELECT retention_resume('events') \gset
SELECT is(state, 'ok', 'a resume by name ends the stop') FROM retention_health WHERE policy = 'events';
CALL takes('events', 'rows=2', '', 'and the next pass goes on');

-- A target key that is no date
CREATE TABLE lake (dt) AS VALUES ('20200105'), ('n/a'), ('20260630');
SELECT retention_add_policy('lake', partition_by => 'dt', time_format => 'YYYYMMDD', expire_after => '90 days', archive_set => $$dt = 'archive'$$) \gset
SELECT applied('lake') \gset
SELECT is(reasons('lake'), 'archived=1, not expired=1, undated=1', 'a partition at its target is archived');
DELETE FROM lake WHERE dt = 'n/a';
SELECT is(applied('lake'), 'nothing', 'and is not skipped');

-- UUIDv7 keys: 20 rows are expired, and 301 have another version.
CREATE FUNCTION idle_blocks(size integer, fast boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    name text := concat('keyed_', size, fast);
    blocks text := format('SELECT pg_stat_get_xact_blocks_fetched(%L::regclass) + pg_stat_get_xact_blocks_fetched(%L::regclass)', name, name || '_pkey');
    before bigint;
    after bigint;
BEGIN
    PERFORM set_config('retention.fast_paths', fast::text, true);
    EXECUTE format($f$CREATE TABLE %1$s (at uuid PRIMARY KEY, filler text DEFAULT repeat('x', 100));
        INSERT INTO %1$s SELECT (lpad(to_hex(1782000000000 + i), 12, '0') || '70008000000000000000')::uuid FROM generate_series(1, %2$s) i;
        INSERT INTO %1$s SELECT (lpad(to_hex(1600000000000 + i), 12, '0') || '70008000000000000000')::uuid FROM generate_series(1, 20) i;
        INSERT INTO %1$s SELECT overlay(md5(i::text) PLACING '4' FROM 13)::uuid FROM generate_series(1, 300) i;
        INSERT INTO %1$s VALUES ('01000000-0000-4000-8000-000000000000');
        ANALYZE %1$s$f$, name, size);
    PERFORM yearly(name, 'uuidv7');
    EXECUTE blocks INTO before;
    ASSERT purged(name) = 20;
    EXECUTE blocks INTO after;
    RETURN after - before;
END $$;
SELECT cmp_ok(idle_blocks(40000, fast), '<=', 2 * idle_blocks(4000, fast), 'ten times the rows cost at most twice the buffers: ' || path)
FROM (VALUES (true, 'sweep'), (false, 'batch')) v (fast, path);
SELECT is(string_agg(left(method, 5), ' ' ORDER BY policy), 'batch sweep', 'on both paths') FROM retention_passes WHERE policy ~ 'keyed_4000[tf]';
SELECT is(reasons('keyed_4000t'), 'not expired=4000, undated=301', 'other versions stay, and a preview counts them');
SELECT matches(problem(name), 'undated \(or more', 'a pass reports those that it meets') FROM unnest('{keyed_4000t,keyed_4000f}'::text[]) name;

CREATE TABLE edge AS SELECT unnest('{315532799999999999,315532800000000000}'::bigint[]) AS at;
SELECT retention_add_policy('edge', time_column => 'at', time_format => 'epoch_ns', expire_after => '1 year') \gset
SELECT is(reasons('edge'), 'expire_after=1, undated=1', 'the last nanosecond before 1980 is undated');

SELECT * FROM finish();
