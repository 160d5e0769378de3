-- Many holds of one shape are looked up as a set, and keep exactly what they would one by one.
\ir ../lib/agreement.sql
SELECT no_plan();

-- The plans that were made for an empty table of holds are not kept while it fills.
CREATE TABLE disputes (id int);
VACUUM ANALYZE _retention.hold;
BEGIN;
SELECT count(retention_hold('disputes', 'case', 'id = ' || n)) FROM generate_series(1, 1000) n \gset
SELECT seq_tup_read FROM pg_stat_xact_all_tables WHERE relid = '_retention.hold'::regclass \gset
ROLLBACK;
SELECT cmp_ok(:seq_tup_read, '<', 200000, 'placing a hold does not read all earlier ones');

-- Binding a policy reads the holds of its own table.
CREATE TABLE neighbour (at timestamptz);
SELECT retention_add_policy('neighbour', time_column => 'at', expire_after => '1 day') \gset
SELECT count(retention_hold('disputes', 'case', 'id = ' || n)) FROM generate_series(1, 1000) n \gset
VACUUM ANALYZE _retention.hold, _retention.hold_binding, _retention.sound_hold;
CREATE VIEW holds_read AS SELECT sum(seq_tup_read + idx_tup_fetch) AS n FROM pg_stat_xact_all_tables WHERE relname ~ 'hold';
BEGIN;
SELECT n AS before FROM holds_read \gset
SELECT state FROM retention_health WHERE policy ~ 'neighbour' \gset
SELECT cmp_ok(n - :before, '<', 100::numeric, 'health does not read the holds of other tables') FROM holds_read;
COMMIT;
DROP TABLE neighbour;
SELECT count(retention_release(hold_id)) FROM retention_holds \gset

CREATE DOMAIN code AS varchar(8);
-- Holds the rows that the template gives for n = 3, 6, ..., 60, and says whether exactly those stay.
CREATE FUNCTION keeps(template text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
    first bigint;
BEGIN
    DROP TABLE IF EXISTS cases;
    CREATE TABLE cases AS
    SELECT n AS id, n::bigint AS big, (n % 2)::smallint AS odd, ('c' || n)::code AS code, ('c' || n)::char(6) AS padded,
           n || '"' AS quoted, n || '''' AS apostrophe, md5(n::text)::uuid AS token, n * 1.0 AS amount, -n AS negative, n AS "x 1 y", ago(50) AS at
    FROM generate_series(1, 70) n;
    PERFORM retention_add_policy('cases', time_column => 'at', expire_after => '30d');
    first := min(retention_hold('cases', 'case', format(template, n, upper(md5(n::text))))) FROM generate_series(3, 60, 3) n;
    SELECT remaining('cases WHERE ' || string_agg(format('(%s)', condition), ' OR ')) INTO wanted
    FROM retention_holds WHERE relation = 'cases'::regclass;
    PERFORM purged('cases');
    RETURN NEXT ok(wanted <> '' AND remaining('cases') = wanted, template);
    RETURN NEXT matches(detail, 'hold ' || first || '\M', 'and the first hold is named') FROM last_pass;
END $$;
SELECT keeps(template) FROM unnest(ARRAY[
    'id = %s', 'big = 0%s', $$(cases.id = '%s')$$, $$code = 'c%s'$$, $$padded = 'c%s '$$, 'token = %2$L', $$amount = '%s.0'$$, 'amount = %s',
    'odd = 1 AND id = %s', $$quoted = '%s"'$$, $$apostrophe = '%s'''$$, 'negative = -%s', '"x 1 y" = %s', 'id = %s OR id = 1', 'id = %s + 1',
    '%s = id']) template;

SELECT * FROM finish();
