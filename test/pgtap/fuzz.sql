-- The extension's own parsers, on good input in many spellings and on damaged input.
-- FUZZ_SEED and FUZZ_ROUNDS in the environment vary and lengthen the run.
\set seed `echo "${FUZZ_SEED:-1}"`
\set rounds `echo "${FUZZ_ROUNDS:-1}"`
\ir ../stress/dice.sql
SET TimeZone = 'Europe/Berlin';
SELECT plan(14);
SELECT stress.seed(:seed) \gset

CREATE FUNCTION damage(input text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..stress.roll(1, 3) LOOP
        input := overlay(input PLACING stress.pick(
                             '', '', ' ', '"', '''', ',', '=', '.', ':', '-', '+', '%s', '%n', '\', '(', ')', ';', '--', '/*', E'\n', 'é', '𝄞',
                             'T', 'P', 'm', 'e9', '0', '9', '2147483648', '99999999999999999999', repeat('9', 400), repeat('x', 70),
                             chr(stress.roll(1, 127)), substr(input, stress.roll(1, 9), stress.roll(1, 9)))
                         FROM stress.roll(1, length(input) + 1) FOR stress.pick(0, 0, 1, 1, 3));
    END LOOP;
    RETURN input;
END $$;

CREATE FUNCTION any_case(input text) RETURNS text
LANGUAGE sql AS $$ SELECT stress.pick(input, upper(input), lower(input)) $$;

CREATE FUNCTION blanks(input text) RETURNS text
LANGUAGE sql AS $$ SELECT stress.pick('', '', ' ', E'\t', E' \n') || input || stress.pick('', '', ' ', E'\n') $$;

-- The query's value, or its error's SQLSTATE.  All that it did is undone.
CREATE FUNCTION attempt(action text, query text, a text, b text DEFAULT NULL, OUT value text, OUT error text)
LANGUAGE plpgsql AS $$
BEGIN
    IF action IS NOT NULL THEN
        EXECUTE action USING a, b;
    END IF;
    EXECUTE query INTO value USING a, b;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN NULL;
    WHEN OTHERS THEN error := SQLSTATE;
END $$;

-- Periods
CREATE TABLE periods AS
SELECT blanks(any_case(CASE WHEN stress.chance(0.5)
           THEN concat('P', y || 'Y', mo || 'M', w || 'W', d, 'D', 'T' || nullif(concat(h || 'H', mi || 'M', s || 'S'), ''))
           ELSE concat_ws(' ', y || stress.pick('y', ' years'), mo || stress.pick(' mons', ' months'), w || stress.pick('w', ' weeks'),
                          d || stress.pick('d', ' d', ' day', 'days'), h || stress.pick('h', ' hours'),
                          mi || stress.pick('min', ' minutes'), s || stress.pick('s', ' seconds')) END)) AS typed,
       make_interval(coalesce(y, 0), coalesce(mo, 0), coalesce(w, 0), d, coalesce(h, 0), coalesce(mi, 0), coalesce(s, 0)) AS meant
FROM (SELECT stress.maybe(0.3, stress.roll(0, 900)), stress.maybe(0.3, stress.roll(0, 30)), stress.maybe(0.3, stress.roll(0, 60)),
             stress.roll(0, 400), stress.maybe(0.3, stress.roll(0, 99)), stress.maybe(0.3, stress.roll(0, 99)),
             stress.maybe(0.3, stress.roll(0, 99))
      FROM generate_series(1, 2000 * :rounds)) parts (y, mo, w, d, h, mi, s);
SELECT is_empty('SELECT * FROM periods WHERE typed::retention_period::interval::text <> meant::text', 'periods mean what they say');

CREATE TABLE damaged_periods AS
SELECT typed, (attempt(NULL, 'SELECT $1::retention_period::interval', typed)).*
FROM (SELECT damage(stress.pick(typed, typed, '12:30:15.5', '1 day 02:00')) FROM periods OFFSET 0) damaged (typed);
SELECT is_empty($$SELECT * FROM damaged_periods WHERE error NOT LIKE '22%'$$, 'a damaged period is refused as bad data');
SELECT is_empty($$SELECT * FROM damaged_periods, attempt(NULL, 'SELECT upper($1)::interval', typed) server
                  WHERE damaged_periods.value LIKE '%-%' OR damaged_periods.value <> server.value
                     OR damaged_periods.value <> damaged_periods.value::interval::retention_period::text::retention_period::interval::text$$,
                'or it is what the server reads too, is not negative, and prints as itself');

-- Time patterns and values
CREATE FUNCTION time_of(value text, format text, OUT moment timestamptz, OUT error text) LANGUAGE sql AS $$
    SELECT value::timestamptz, error FROM attempt(NULL, format('SELECT _retention.time_of($1, %L)', $2), $1)
$$;

CREATE FUNCTION some_pattern(OUT pattern text, OUT span text) LANGUAGE plpgsql AS $$
DECLARE
    depth integer := stress.roll(1, 7);
BEGIN
    SELECT string_agg(field, stress.pick('-', '/', '.', ' ', '', '"at"') ORDER BY CASE WHEN shuffled THEN random() ELSE place END)
    INTO pattern
    FROM unnest((ARRAY['YYYY', stress.pick('MM', 'MM', 'Mon'), 'DD', 'HH24', 'MI', 'SS', stress.pick('MS', 'US')])[:depth])
             WITH ORDINALITY fields (field, place),
         stress.chance(0.3) shuffled;
    -- Side by side, some fields spell another, such as SSSS or MS.
    IF pattern ~ 'MM[MIS]|MIS[^S]|SSS|DDD' THEN
        pattern := 'YYYY';
        depth := 1;
    END IF;
    span := (ARRAY['year', 'month', 'day', 'hour', 'minute', 'second', 'second'])[depth];
END $$;

-- Noon avoids the hours that a change of the clocks repeats.
CREATE TABLE times AS
SELECT (p).*, instant, to_char(instant, (p).pattern) AS stored
FROM (SELECT some_pattern(), (date '1990-01-01' + stress.roll(0, 20000) + interval '12 hours' + random() * interval '11.9 hours')::timestamptz
      FROM generate_series(1, 1000 * :rounds) OFFSET 0) chosen (p, instant);
SELECT is_empty($$SELECT * FROM times, time_of(blanks(stored), pattern)
                  WHERE CASE span WHEN 'second' THEN date_trunc(span, moment) = date_trunc(span, instant)
                                  ELSE moment = date_trunc(span, instant) + ('1 ' || span)::interval END IS NOT TRUE$$,
                'a value that a pattern wrote is read as the end of its span');

CREATE TABLE damaged_times AS
SELECT pattern, span, damaged, t.* FROM times, damage(stored) damaged, time_of(damaged, pattern) t;
SELECT is_empty('SELECT * FROM damaged_times WHERE error IS NOT NULL', 'no value fails a pass');
SELECT is_empty($$SELECT * FROM damaged_times
                  WHERE lower(btrim(damaged, E' \t\n\r\f\013')) NOT IN (lower(to_char(moment, pattern)), lower(to_char(moment - interval '1 us', pattern)))
                    AND damaged !~ '60' AND extract(hour FROM moment) NOT BETWEEN 1 AND 4$$,
                'a damaged value is undated, unless it is exactly another time, a leap second or a skipped hour');

SELECT is_empty($$SELECT * FROM times, damage(pattern) damaged, time_of(to_char(instant, upper(damaged)), damaged)
                  WHERE error !~ '^(22|54)' OR moment < date_trunc('second', instant)$$,
                'a damaged pattern is refused, or makes no value older than it is');

CREATE TABLE iso_times AS
SELECT damaged, t.*
FROM times, damage(to_char(instant, stress.pick('YYYY-MM-DD', 'YYYY-MM-DD"T"HH24:MI:SS.USTZH:TZM', 'YYYY-MM-DD HH24:MI:SS"Z"'))) damaged,
     time_of(damaged, 'iso') t;
SELECT is_empty($$SELECT * FROM iso_times i, attempt(NULL, 'SELECT $1::timestamptz', damaged) server
                  WHERE i.error IS NOT NULL OR moment < server.value::timestamptz OR moment > server.value::timestamptz + interval '25 hours'$$,
                'damaged ISO text is undated, or is the time that the server reads');
SELECT is_empty($$SELECT * FROM times, damage(floor(extract(epoch FROM instant))::text) damaged, time_of(damaged, 'epoch')
                  WHERE error IS NOT NULL OR CASE WHEN isfinite(moment) THEN extract(epoch FROM moment) - damaged::numeric NOT BETWEEN 0 AND 1e-6 END$$,
                'so is a damaged epoch');

-- Column lists and join lists
CREATE TABLE parent (id int, "createdAt" int, "a,b" int, "x = y" int, "q""uote" int, "sp ace" int, "é" int, "select" int, "%s" int);
CREATE TABLE child (LIKE parent);
INSERT INTO parent VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9);

CREATE FUNCTION spelling(name text) RETURNS text LANGUAGE sql AS $$
    SELECT blanks(stress.pick('"' || replace(name, '"', '""') || '"',
                              CASE WHEN name ~ '^[a-z]+$' THEN any_case(name) WHEN name ~ '^\w+$' THEN name ELSE quote_ident(name) END))
$$;

CREATE TABLE lists AS
SELECT names, (SELECT string_agg(spelling(name), ',') FROM unnest(names) name) AS columns,
       (SELECT string_agg(spelling(name) || stress.pick('', '=' || spelling(name)), ',') FROM unnest(names) name) AS joins
FROM generate_series(1, 60 * :rounds) n,
     LATERAL (SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = 'parent'::regclass AND attnum > 0
                           ORDER BY random() LIMIT 1 + n % 4)) chosen (names);

\set add_list 'SELECT retention_add_policy(''parent'', partition_by => $1, keep_last => 1)'
\set keys 'SELECT ARRAY(SELECT jsonb_object_keys(partition_key)) FROM retention_preview(''parent'')'
SELECT is_empty(format('SELECT * FROM lists, attempt(%L, %L, columns) WHERE (value::text[] @> names AND value::text[] <@ names) IS NOT TRUE',
                       :'add_list', :'keys'), 'a column list names its columns');
SELECT is_empty(format($$SELECT * FROM lists, generate_series(1, 4) n, damage(columns || left('', n)) damaged, attempt(%L, %L, damaged)
                         WHERE error !~ '^(22|42|54)' OR value = '{}'$$, :'add_list', :'keys'),
                'a damaged one is refused, or works');

-- Only the child row that has the parent's values in the joined columns is related.
SELECT retention_add_policy('parent', name => 'all', time_column => $$date '2000-01-01' + id$$, expire_after => '1 day') \gset
INSERT INTO child SELECT * FROM parent UNION ALL VALUES (0, 0, 0, 0, 0, 0, 0, 0, 0);
\set add_join 'SELECT retention_add_related(''all'', ''child'', join_on => $1)'
\set related 'SELECT related_count FROM retention_apply(''all'')'
SELECT is_empty(format($$SELECT * FROM lists, attempt(%L, %L, joins) WHERE value IS DISTINCT FROM '1'$$, :'add_join', :'related'),
                'a join list joins its columns');
-- Damage can make an expression such as id-9-id, which rightly joins every row.
SELECT is_empty(format($$SELECT * FROM lists, generate_series(1, 4) n, damage(joins || left('', n)) damaged, attempt(%L, %L, damaged)
                         WHERE error !~ '^(22|42|54)' OR value > '1' AND damaged !~ '[-*/]'$$, :'add_join', :'related'),
                'a damaged one is refused, or works');

-- An expression that is accepted stays inside its brackets: it cannot take a row that is not expired.
CREATE TABLE fresh AS SELECT 1 AS id, 'a' AS note, now() AS at;
SELECT is_empty(format($$SELECT * FROM generate_series(1, 200 * %s) n,
                                       damage(stress.pick('id > 0 OR (note = ''a'')', 'true) OR (true', 'true -- x', '(SELECT true) /* x */') || left('', n)) damaged,
                                       attempt(%L, %L, damaged)
                         WHERE error LIKE 'XX%%' OR value <> '0'$$, :rounds,
                       $$SELECT retention_add_policy('fresh', time_column => 'at', expire_after => '1 day', only_where => $1)$$,
                       $$SELECT row_count FROM retention_apply('fresh')$$),
                'a damaged condition widens no purge');

SELECT * FROM finish();
