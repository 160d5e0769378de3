-- retention_verify reads the table, and counts what has been due for more than three periods.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION verified(name text) RETURNS text LANGUAGE sql
	AS $$SELECT concat_ws(' ', overdue_rows, held_rows, undated_rows, compliant) FROM retention_verify(name)$$;

CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
CREATE TABLE notes (event int REFERENCES events);
INSERT INTO events VALUES (1, '2020-01-01'), (2, '2020-01-02'), (3, '2020-01-03'), (4, NULL), (5, now()),
	(6, now() - interval '242 hours'), (7, '2020-01-04');
INSERT INTO notes VALUES (2);
SELECT retention_add_policy('events', time_column => 'at', expire_after => '240 hours', keep_if => 'id = 7'),
	retention_hold('events', 'case', 'id = 3') \gset
SELECT is(verified('events'), '2 1 1 f', 'due and referenced rows are overdue; held, kept and newly due ones are not');
SELECT is(oldest, '2020-01-01', 'oldest is that of all rows') FROM retention_verify('events');
SELECT count(*) FROM retention_apply('events') \gset
SELECT is(verified('events'), '1 1 1 f', 'a pass that skips a row does not make the table compliant');
DELETE FROM notes;
SELECT count(*) FROM retention_apply('events') \gset
SELECT is(verified('events'), '0 1 1 t', 'one that takes it does');

UPDATE events SET at = now() - interval '244 hours' WHERE id = 5;
SELECT is(verified('events'), '1 1 1 f', 'a row is overdue as soon as three periods have passed');
SELECT retention_keep_at_least('events', '1 year', 'at', enforce => false) AS hold \gset
SELECT is(verified('events'), '0 2 1 t', 'unless a minimum period keeps it');
SELECT retention_release(:hold) \gset
DELETE FROM events WHERE id = 5;
INSERT INTO events VALUES (8, now() + interval '50 years');
SELECT is(verified('events'), '0 1 2 t', 'a row in the far future counts as undated');
DELETE FROM events WHERE id = 8;

CREATE TABLE builds (id int PRIMARY KEY, at timestamptz);
INSERT INTO builds VALUES (1, '2020-01-01'), (2, '2020-01-02'), (3, now());
SELECT retention_add_policy('builds', time_column => 'at', keep_last => 1) \gset
SELECT is(verified('builds'), '1 0 0 f', 'a row is due from when a newer one came');

CREATE TABLE runs (day date);
INSERT INTO runs VALUES ('2020-01-01'), ('2020-01-01'), (current_date);
SELECT retention_add_policy('runs', partition_by => 'day', expire_after => '1 year', paused => true) \gset
SELECT is(verified('runs'), '2 0 0 f', 'partitions count by their rows, paused or not');

CREATE TABLE plain (id int);
CREATE TABLE scratch AS SELECT 1 AS id;
SELECT retention_add_policy('plain'), retention_drop_table_after('scratch', '1 day') \gset
ALTER TABLE builds DROP COLUMN at;
SELECT refuses($$SELECT verified('builds')$$, 'broken', 'a broken policy fails by name');
CREATE ROLE verify_auditor IN ROLE pg_read_all_data;
CREATE ROLE verify_stranger;
SET ROLE verify_auditor;
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT string_agg(format('%s %s', relation, compliant), ', ' ORDER BY relation) AS all FROM retention_verify() \gset
COMMIT;
SELECT is(:'all'::text, 'public.builds f, public.events t, public.plain t, public.runs f, public.scratch t', 'an auditor verifies all');
SELECT is(verified('ev*'), '0 1 1 t', 'or some, by a pattern');
SET ROLE verify_stranger;
SELECT is_empty('SELECT FROM retention_verify()', 'others verify nothing');
SELECT refuses($$SELECT verified('events')$$, 'owner', 'even by name');
RESET ROLE;

CREATE TABLE memos (at timestamptz, team text);
INSERT INTO memos VALUES ('2000-01-01', 'a'), ('2000-01-01', 'b'), (NULL, 'a');
CREATE TABLE periods AS SELECT 'a' AS team, '30 dyas' AS expire_after;
SELECT retention_add_policy('memos', time_column => 'at', dataset_by => 'team', expire_after => '1 day', overrides_from => 'SELECT * FROM periods') \gset
SELECT count(*) FROM retention_apply('memos') \gset
SELECT is(verified('memos'), '1 0 1 f', 'a row that an unreadable override keeps is overdue');
UPDATE periods SET expire_after = '500 years';
SELECT is(verified('memos'), '0 0 1 t', 'until the override says that it may stay');

SELECT * FROM finish();
