-- Holds beat every rule and every action.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS claims, notes, scans CASCADE;
    CREATE TABLE claims (id int PRIMARY KEY, batch int, at timestamptz, holder text);
    INSERT INTO claims SELECT n, (n + 1) / 2, ago(50 - n), CASE WHEN n <> 4 THEN 'p' || n END FROM generate_series(1, 6) n;
    PERFORM retention_add_policy('claims', time_column => 'at', expire_after => '30d', batch_rows => 2);
END $$;

CALL refill();
SELECT retention_hold('claims', 'inquiry') AS whole \gset
SELECT is(retention_hold('claims', 'inquiry'), :whole::bigint, 'placing a hold again gives the same one');
CALL takes('claims', 'skipped=6', '1 2 3 4 5 6', 'without a condition, it covers the table');
SELECT matches(detail, 'h[eo]ld', 'the detail says why') FROM last_pass;
SELECT retention_hold('claims', 'case 12', $$holder = 'p1'$$) AS one, retention_hold('claims', 'case 13', $$holder = 'p3'$$) AS other \gset
SELECT retention_release(:whole) \gset
SELECT is(reasons('claims'), 'expire_after=4, hold=2', 'with one, the rows for which it is true');
CALL takes('claims', 'rows=4 skipped=2', '1 3', 'and not those for which it is NULL');
SELECT retention_release(:one), retention_release(:one) \gset
CALL takes('claims', 'rows=1 skipped=1', '3', 'a released hold keeps nothing');
SELECT results_eq('SELECT hold_id, relation, reason, condition FROM retention_holds',
                  format($$VALUES (%s::bigint, 'claims'::regclass, 'case 13', 'holder = ''p3''')$$, :other), 'and leaves the view');
SELECT bag_eq($$SELECT action, reason, relation, row_count FROM retention_audit WHERE action IN ('hold', 'release') AND reason = 'case 12'$$,
              $$VALUES ('hold', 'case 12', 'public.claims', 0::bigint), ('release', 'case 12', 'public.claims', 0)$$, 'both steps are audited, once');
SELECT refuses('SELECT retention_release(999)', '999', 'an unknown hold');
SELECT refuses($$SELECT retention_hold('claims', ' ')$$, 'reason', 'a hold needs a reason');
SELECT refuses($$SELECT retention_hold('claims', 'x', 'hodler IS NULL')$$, 'condition.*hodler', 'and a valid condition');
SELECT refuses($$SELECT retention_hold('claims', 'x', 'true) OR (true')$$, 'condition', 'which is one expression');
SET DateStyle = 'ISO, DMY';
SELECT refuses($$SELECT retention_hold('claims', 'x', 'at >= ''01/02/2026''')$$, 'DateStyle.*YYYY-MM-DD', 'and has no date that a pass would read otherwise');
SELECT refuses($$SELECT retention_alter_policy('claims', keep_if => 'at > date ''1.2.2026''')$$, 'DateStyle', 'as for a policy''s expressions');
SELECT lives_ok($$SELECT retention_hold('claims', 'x', 'holder = ''01/02/2026'' AND at > ''2026-02-01''')$$, 'text and ISO dates are fine');
RESET DateStyle;

CALL refill();
SELECT retention_hold('claims', 'lapsed', 'id = 1', now() - interval '1 second'), retention_hold('claims', 'running', 'id = 2', now() + interval '1 hour') \gset
SELECT is(predicted('claims', now() + interval '1 year'), 'rows=5 skipped=1', 'until is judged by the clock, not by a later as_of');
CALL takes('claims', 'rows=5 skipped=1', '2', 'nor by an earlier one');

CALL refill();
CREATE INDEX ON claims (batch);
SELECT retention_add_policy('claims', partition_by => 'batch', keep_last => 1, replace => true) \gset
SELECT retention_hold('claims', 'one row', 'id = 2') \gset
CALL takes('claims', 'partitions=1 rows=2 skipped=2', '1 2 5 6', 'a held row keeps its partition');

CALL refill();
CREATE TABLE notes (id int PRIMARY KEY, claim int REFERENCES claims ON DELETE CASCADE);
CREATE TABLE scans (id int, note int REFERENCES notes ON DELETE CASCADE, claim int REFERENCES claims ON DELETE SET NULL);
INSERT INTO notes VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO scans VALUES (1, 2, NULL), (2, NULL, 4), (3, 3, 5);
SELECT retention_hold('notes', 'cascade', 'id = 1'), retention_hold('scans', 'deep', 'id < 3') \gset
CALL takes('claims', 'rows=3 skipped=3', '1 2 4', 'so does one that a cascade would delete or change, at any depth');

CALL refill();
CREATE TABLE notes AS SELECT n AS id, n AS claim FROM generate_series(1, 3) n;
SELECT retention_add_related('claims', 'notes', 'claim = id'), retention_hold('notes', 'related') \gset
CALL takes('claims', 'rows=3 skipped=3', '1 2 3', 'and one of a related table');

CALL refill();
CREATE TABLE cold (LIKE claims);
SELECT retention_remove_policy('claims'), retention_hold('claims', 'kept', 'id = 1') \gset
SELECT retention_add_policy('claims', name => 'blank', time_column => 'at', expire_after => '1d', archive_set => 'holder = NULL') \gset
CALL takes('blank', 'rows=4 skipped=1', NULL, 'an archive passes over a held row');
SELECT is(remaining('claims', 'holder'), 'p1 NULL', 'which keeps its values');
SELECT retention_add_policy('claims', name => 'move', time_column => 'at', expire_after => '1d', move_to => 'cold') \gset
CALL takes('move', 'rows=5 skipped=1', '1', 'so does a move');

-- Conditions that cannot be evaluated
CALL refill();
SELECT retention_hold('claims', 'fails on one row', '1 / (id - 5) > 0') AS failing \gset
CALL takes('claims', 'skipped=6', '1 2 3 4 5 6', 'a condition that fails holds the whole table');
SELECT retention_release(:failing), retention_hold('claims', 'column goes', $$holder = 'p1'$$) \gset
ALTER TABLE claims DROP holder;
CALL takes('claims', 'skipped=6', '1 2 3 4 5 6', 'so does one whose column is gone');
ALTER TABLE claims ADD holder int;
CALL takes('claims', 'skipped=6', '1 2 3 4 5 6', 'or is now another');

CALL refill();
CREATE TABLE litigants AS SELECT 'p2' AS name;
SELECT retention_hold('claims', 'list', 'holder IN (SELECT name FROM litigants)') \gset
INSERT INTO litigants VALUES ('p5');
CALL takes('claims', 'rows=4 skipped=2', '2 5', 'a condition is evaluated anew in each pass');

CALL refill();
CREATE ROLE clerk;
CREATE TABLE notes (id int, claim int REFERENCES claims ON DELETE CASCADE);
INSERT INTO notes VALUES (1, 1), (2, 2);
ALTER TABLE notes OWNER TO clerk;
SELECT retention_hold('notes', 'theirs', 'id = 1') \gset
CALL takes('claims', 'rows=4 skipped=2', '1 2', 'a condition on another owner''s table holds all of that table');

-- Leaves
CREATE TABLE calls (id int, day date) PARTITION BY RANGE (day);
CREATE TABLE calls_1 PARTITION OF calls FOR VALUES FROM ('2025-01-01') TO ('2025-02-01');
CREATE TABLE calls_2 PARTITION OF calls FOR VALUES FROM ('2025-02-01') TO ('2025-03-01');
CREATE TABLE calls_3 PARTITION OF calls FOR VALUES FROM ('2025-03-01') TO ('2025-04-01');
CREATE TABLE calls_4 PARTITION OF calls FOR VALUES FROM ('2025-04-01') TO ('2025-05-01');
CREATE TABLE calls_5 PARTITION OF calls FOR VALUES FROM ('2025-05-01') TO ('2025-06-01');
INSERT INTO calls VALUES (1, '2025-01-05'), (2, '2025-02-05'), (3, '2025-02-06'), (4, '2025-03-05');
SELECT retention_add_policy('calls', expire_after => '90d'), retention_add_policy('calls_2', time_column => 'day', expire_after => '90d') \gset
SELECT retention_hold('calls', 'all') AS whole \gset
CALL takes('calls_2', 'skipped=2', '2 3', 'a hold on a partitioned table covers its leaves');
CALL takes('calls', 'skipped=4', '1 2 3 4', 'against its own policy too');
SELECT has_table('calls_4', 'and keeps even an empty leaf');
SELECT retention_release(:whole), retention_hold('calls_1', 'leaf'), retention_hold('calls_4', 'empty leaf'), retention_hold('calls_2', 'row', 'id IN (2, 4)') \gset
CALL takes('calls', 'rows=2 skipped=2', '1 2', 'a hold on a leaf binds its parent''s policies, in that leaf alone');
SELECT is(remaining($$pg_partition_tree('calls') WHERE isleaf$$, 'relid::text'), 'calls_1 calls_2 calls_4 calls_5', 'only the leaf without a hold is dropped');

SELECT * FROM finish();
