-- archive_set updates units instead of deleting them.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS facts, details CASCADE;
    CREATE TABLE facts (id int, source text DEFAULT 'web', dt text);
    INSERT INTO facts (id, dt) VALUES (1, '20250101'), (2, '20250115'), (3, '20250115'), (4, '20250115'), (5, '20250220'), (6, '20260625');
    PERFORM retention_add_policy('facts', dataset_by => 'source', partition_by => 'dt', time_format => 'YYYYMMDD', expire_after => '30d',
                                 archive_set => $s$dt = left(dt, 6) || '01'$s$, batch_rows => 2);
END $$;

CALL refill();
SELECT xmin AS settled FROM facts WHERE id = 1 \gset
SELECT is(reasons('facts'), 'archived=1, expire_after=4, not expired=1', 'a partition may be at its target already');
CALL takes('facts', 'partitions=2 rows=4', '1 2 3 4 5 6', 'days merge into their months');
SELECT is(remaining('facts', 'dt'), '20250101 20250201 20260625', 'whether or not the target exists');
SELECT is(xmin::text, :'settled', 'a row at its target is not touched') FROM facts WHERE id = 1;
SELECT results_eq($$SELECT action, target, row_count FROM last_audit WHERE partition_key = '{"dt": "20250115"}'$$,
                  $$VALUES ('archive', '{"dt": "20250101"}'::jsonb, 3::bigint)$$, 'the audit has the new key');
CALL takes('facts', 'nothing', NULL, 'it settles');
SELECT retention_add_policy('facts', partition_by => 'dt', archive_set => $$dt = left(dt, 4) || '0101'$$, replace => true) \gset
CALL takes('facts', 'partitions=2 rows=2', NULL, 'with no rule, it applies to every partition');
SELECT refuses($$SELECT retention_add_policy('facts', partition_by => 'dt', archive_set => 'id = 0', replace => true)$$,
               'archive_set.*partition_by', 'and may assign only its key');

CALL refill();
SELECT retention_alter_policy('facts', archive_set => $$dt = nullif(left(dt, 6), '202501') || '01'$$) \gset
CALL takes('facts', 'partitions=1 rows=1 skipped=4', NULL, 'a NULL target is refused');
CALL refill();
ALTER TABLE facts ADD CHECK (dt <> '20250101' OR id <> 4);
CALL takes('facts', 'partitions=1 rows=1 skipped=3', NULL, 'so is one that breaks a constraint', foreseen => false);
SELECT is(remaining('facts WHERE id IN (2, 3, 4)', 'dt'), '20250115', 'even if only its last batch would');

CREATE TABLE counters (id int, run int);
INSERT INTO counters VALUES (1, 7), (2, 7000), (3, 7000000);
SELECT retention_add_policy('counters', partition_by => 'run', archive_set => 'run = run / 1000') \gset
SELECT is(reasons('counters'), 'not kept=1, refused=2', 'and one that would be mapped again');
CALL takes('counters', 'partitions=1 rows=1 skipped=2', NULL, 'which is counted');

CALL refill();
CREATE TABLE details AS SELECT id, source, dt FROM facts;
SELECT retention_add_related('facts', 'details') \gset
CALL takes('facts', 'partitions=2 rows=4 related=4', NULL, 'related rows get the new key');
SELECT set_eq('TABLE details', 'TABLE facts', 'and so still match');

CREATE TABLE heads (id int, day date PRIMARY KEY);
CREATE TABLE tails (day date REFERENCES heads, n int, PRIMARY KEY (day, n));
CREATE TABLE tips (day date, n int, FOREIGN KEY (day, n) REFERENCES tails ON UPDATE CASCADE);
CREATE TABLE pins (day date REFERENCES heads);
INSERT INTO heads VALUES (1, '2025-01-01'), (2, '2025-01-09'), (3, '2025-02-09'), (4, '2025-03-09');
INSERT INTO tails SELECT day, id FROM heads;
INSERT INTO tips TABLE tails;
INSERT INTO pins VALUES ('2025-03-09');
SELECT retention_add_policy('heads', partition_by => 'day', archive_set => $$day = date_trunc('month', day)$$) \gset
SELECT retention_add_related('heads', 'tails'), retention_add_related('heads', 'tips', via => 'tails') \gset
CALL takes('heads', 'partitions=1 rows=1 related=2 skipped=2', NULL, 'through foreign keys; a duplicate or referenced key stays', foreseen => false);
SELECT is(remaining('tips', 'day'), '2025-01-01 2025-01-09 2025-02-01 2025-03-09', 'at every level');

CREATE TABLE tiers (id int, year int, month int) PARTITION BY LIST (month);
CREATE TABLE tiers_year PARTITION OF tiers FOR VALUES IN (0);
CREATE TABLE tiers_rest PARTITION OF tiers DEFAULT;
INSERT INTO tiers SELECT n, 2025, n FROM generate_series(1, 4) n;
SELECT retention_add_policy('tiers', partition_by => 'year, month', keep_last => 1, archive_set => 'month = 0') \gset
CALL takes('tiers', 'partitions=3 rows=3', '1 2 3 4', 'rows may change leaves');
SELECT is(remaining('tiers_year'), '1 2 3', 'and arrive');

-- Row policies
CREATE TABLE people (id int, at timestamptz, email text, profile json, age numeric(4, 1), tier text DEFAULT 'none',
                     erased timestamptz, touches int DEFAULT 0, shout text GENERATED ALWAYS AS (upper(email)) STORED) WITH (fillfactor = 10);
INSERT INTO people (id, at, email, profile, age, tier) SELECT n, ago(n), 'p' || n, '{}', 33.3, 'gold' FROM generate_series(1, 200) n;
CREATE INDEX ON people (at);
SELECT retention_add_policy('people', time_column => 'at', expire_after => '101d', batch_rows => 7,
                            archive_set => $$(email, profile) = (NULL, '[]'), age = 0.04, tier = DEFAULT$$) \gset
CALL takes('people', 'rows=100', NULL, 'columns are blanked');
SELECT is(remaining('people', $$concat_ws('/', id > 100, profile, age, tier)$$), 'f/{}/33.3/gold t/[]/0.0/none', 'in expired rows');
CALL takes('people', 'nothing', NULL, 'once, whatever their types');
SELECT retention_alter_policy('people', archive_set => 'erased = retention_as_of(), touches = touches + 1', only_where => 'touches < 2') \gset
CALL takes('people', 'rows=100', NULL, 'a soft-delete mark');
SELECT is(remaining('people', 'touches'), '0 1', 'no row is updated twice in a pass');
SELECT is(max(erased), t0(), 'retention_as_of() is the pass''s instant') FROM people;

SELECT refuses(format($$SELECT retention_add_policy('people', name => 'p', time_column => 'at', expire_after => '1d', archive_set => %L)$$, list), cause, list)
FROM (VALUES ('email = md5(email)', 'only_where'), ('erased = now()', 'only_where'), ($$erased = 'now'$$, 'only_where'),
             ('email = tier, tier = email', 'only_where'),
             ('emial = NULL', 'archive_set.*emial'), ('age = true', 'archive_set'), ('email', 'archive_set'), ($$shout = 'x'$$, 'archive_set'),
             ('email = NULL WHERE id = 1', 'archive_set'), ('email = NULL FROM heads', 'archive_set'), ('email = NULL RETURNING id', 'archive_set'),
             ('email = NULL; DROP TABLE heads', 'archive_set'), ('email = NULL, email = NULL', 'archive_set'),
             ('age = max(age)', 'archive_set')) v (list, cause);

CREATE TABLE codes (id int, at timestamptz, code varchar(3), long text);
INSERT INTO codes VALUES (1, ago(9), 'x', 'abcdef'), (2, ago(9), 'x', 'y');
SELECT retention_add_policy('codes', time_column => 'at', expire_after => '1d', archive_set => 'code = long') \gset
SELECT is(applied('codes'), 'rows=1 skipped=1', 'a value that does not fit is refused, not cut');

CREATE TABLE members AS SELECT 1 AS id, 'a@b.c' AS email, ago(50) AS at;
SELECT retention_add_policy('members', time_column => 'at', expire_after => '30d', archive_set => $$email = 'user' || id || '@example.com'$$) \gset
CALL takes('members', 'rows=1', NULL, 'text joined with a number is immutable, and needs no only_where');
CALL takes('members', 'nothing', NULL, 'it is assigned once');
SELECT refuses($$SELECT retention_alter_policy('members', archive_set => 'email = ''user'' || at')$$, 'only_where', 'but not with a time');

CREATE TABLE frozen AS SELECT unnest('{11,22,33}'::int[]) AS id;
CREATE TABLE frozen_notes AS TABLE frozen;
CREATE FUNCTION keep_id() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
CREATE TRIGGER keep_id BEFORE UPDATE ON frozen FOR EACH ROW WHEN (OLD.id = 11) EXECUTE FUNCTION keep_id();
CREATE TRIGGER keep_id BEFORE UPDATE ON frozen_notes FOR EACH ROW WHEN (OLD.id = 22) EXECUTE FUNCTION keep_id();
SELECT retention_add_policy('frozen', partition_by => 'id', archive_set => 'id = id / 10 * 10'),
       retention_add_related('frozen', 'frozen_notes') \gset
CALL takes('frozen', 'partitions=1 rows=1 related=1 skipped=2', '11 22 30', 'a partition stays if a trigger overrules its key', foreseen => false);
SELECT is(remaining('frozen_notes'), '11 22 30', 'and so do its related rows');

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE bounded AS SELECT unnest('{5,15,20}'::positive[]) AS id;
CREATE TABLE bounded_notes AS TABLE bounded;
SELECT retention_add_policy('bounded', partition_by => 'id', archive_set => 'id = id / 10 * 10'),
       retention_add_related('bounded', 'bounded_notes') \gset
CALL takes('bounded', 'partitions=1 rows=1 related=1 skipped=1', '5 10 20', 'a domain refuses one partition, not the pass', foreseen => false);

CREATE TABLE spelt AS SELECT unnest('{10.0,10}'::numeric[]) AS id;
SELECT retention_add_policy('spelt', partition_by => 'id', archive_set => 'id = floor(id)') \gset
CALL takes('spelt', 'partitions=1 rows=1', '10', 'of equal keys, only those that are spelt otherwise are touched');

CREATE TABLE derived (run int, at timestamptz, tens int GENERATED ALWAYS AS (run / 10) STORED UNIQUE);
CREATE TABLE derived_notes (tens int);
SELECT refuses($$SELECT retention_add_policy('derived', time_column => 'at', expire_after => '1d', archive_set => 'run = tens')$$,
               'again in every pass', 'a value that reads an assigned column through a generated one needs only_where');
SELECT refuses($$SELECT retention_add_policy('derived', partition_by => 'run', archive_set => 'run = tens')$$,
               '"tens", which is generated', 'a key cannot be checked for settling through one');
SELECT retention_add_policy('derived', time_column => 'at', expire_after => '1d', archive_set => 'run = 0') \gset
SELECT refuses($$SELECT retention_add_related('derived', 'derived_notes', join_on => 'tens')$$, 'cannot follow', 'related rows cannot follow one');
ALTER TABLE derived_notes ADD FOREIGN KEY (tens) REFERENCES derived (tens) ON UPDATE CASCADE;
SELECT lives_ok($$SELECT retention_add_related('derived', 'derived_notes')$$, 'except by a foreign key');

SELECT * FROM finish();
