-- A unit goes when something expires it and nothing keeps it.
\ir ../lib/agreement.sql
SELECT no_plan();

-- Row n is 10 n days old.
CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS mail;
    CREATE TABLE mail (id int PRIMARY KEY, box text, sent timestamptz, starred boolean);
    INSERT INTO mail SELECT n, CASE WHEN n % 2 = 0 THEN 'in' END, ago(10 * n), CASE n WHEN 7 THEN true WHEN 8 THEN NULL ELSE false END
    FROM generate_series(1, 8) n;
END $$;

CALL refill();
SELECT retention_add_policy('mail', time_column => 'sent', batch_rows => 2) \gset
CALL takes('mail', 'nothing', '1 2 3 4 5 6 7 8', 'with no rule, nothing goes');
SELECT retention_alter_policy('mail', expire_after => '70 days') \gset
CALL takes('mail', 'rows=2', '1 2 3 4 5 6', 'expire_after takes what is at or before the cutoff');
SELECT retention_alter_policy('mail', expire_after => '15 days', keep_last => 4) \gset
SELECT is(reasons('mail'), 'expire_after=2, keep_last=3, not expired=1', 'the first reason that applies is given');
CALL takes('mail', 'rows=2', '1 2 3 4', 'keep_last is a floor under it');
SELECT retention_add_policy('mail', time_column => 'sent', keep_last => 1, replace => true) \gset
SELECT is(reasons('mail'), 'keep_last=1, not kept=3', 'alone, it makes every unit expired');
CALL takes('mail', 'rows=3', '1', 'whatever its age');
CALL takes('mail', 'nothing', '1', 'a second pass finds nothing');

CALL refill();
SELECT retention_add_policy('mail', time_column => 'sent', dataset_by => 'box', keep_last => 2, keep_if => 'starred', batch_rows => 1) \gset
CALL takes('mail', 'rows=2', '1 2 3 4 7 8', 'keep_last counts in each dataset, NULL included; keep_if keeps unless it is false');

CALL refill();
UPDATE mail SET starred = true WHERE id = 1;
SELECT retention_add_policy('mail', time_column => 'sent', keep_last => 2, keep_if => 'starred') \gset
CALL takes('mail', 'rows=4', '1 2 7 8', 'a unit that is kept anyway still takes its place');

CALL refill();
SELECT retention_add_policy('mail', time_column => 'sent', keep_last => 1, only_where => $$box <> 'out'$$) \gset
SELECT is(reasons('mail'), 'keep_last=1, not kept=3', 'rows for which only_where is not true are not counted');
CALL takes('mail', 'rows=3', '1 2 3 5 7', 'nor touched');

CALL refill();
SELECT retention_add_policy('mail', keep_last => 3) \gset
CALL takes('mail', 'rows=5', '6 7 8', 'without a time, the primary key orders rows');

CALL refill();
UPDATE mail SET sent = CASE WHEN id > 2 THEN ago(1) END;
SELECT retention_add_policy('mail', time_column => 'sent', keep_last => 2) \gset
CALL takes('mail', 'rows=4 skipped=2', '1 2 7 8', 'the key breaks ties, and undated rows take no place');

CALL refill();
ALTER TABLE mail DROP CONSTRAINT mail_pkey;
SELECT refuses($$SELECT retention_add_policy('mail', keep_last => 2)$$, 'keep_last.*primary key', 'keep_last needs a time or a key');
UPDATE mail SET sent = ago(20) WHERE id IN (3, 4);
SELECT retention_add_policy('mail', time_column => 'sent', keep_last => 2, batch_rows => 3) \gset
CALL takes('mail', 'rows=4', '1 2 3 4', 'rows that tie and have no key stay together');

CALL refill();
CREATE TABLE threads AS SELECT 5 AS mail_id;
SELECT retention_add_policy('mail', time_column => 'sent', expire_after => '0s', batch_rows => 2,
    keep_if => $$EXISTS (SELECT FROM threads t WHERE t.mail_id = mail.id) OR public.mail.sent > retention_as_of() - interval '25 days' -- recent$$) \gset
CALL takes('mail', 'rows=5', '1 2 5', 'an expression may hold a subquery, name the table, and call retention_as_of()');

CALL refill();
SELECT retention_add_policy('mail', time_column => 'sent', expire_after => '1d', batch_rows => 1, keep_if => 'id IN (SELECT max(id) FROM mail GROUP BY box)') \gset
CALL takes('mail', 'rows=6', '7 8', 'or read the table itself');

CALL refill();
SELECT retention_add_policy('mail', name => 'floor', time_column => 'sent', keep_last => 8) \gset
SELECT retention_add_policy('mail', time_column => 'sent', expire_after => '45d', stop_above_percent => 49.9) \gset
CALL takes('mail', 'stopped', '1 2 3 4 5 6 7 8', 'stop_above_percent stops a pass that would take more');
SELECT matches(detail, '4 of 8.*stop_above_percent', 'and says so') FROM last_pass;
SELECT retention_alter_policy('mail', stop_above_percent => 50) \gset
CALL takes('mail', 'rows=4', '1 2 3 4', 'exactly that share may go; another policy''s keep_last does not bind');
SELECT retention_alter_policy('mail', only_where => 'id > 3', expire_after => '1d') \gset
CALL takes('mail', 'stopped', '1 2 3 4', 'the share is of the policy''s rows');

-- Partitions
CREATE TABLE builds (id serial, project text, major int, minor int, pinned boolean DEFAULT false);
INSERT INTO builds (project, major, minor) VALUES ('a', 9, 1), ('a', 9, 1), ('a', 10, NULL), ('a', 10, 2), ('a', NULL, 5),
    (NULL, 1, 1), (NULL, 1, 1), (NULL, 2, 1), (NULL, 3, 1), ('b', NULL, NULL);
UPDATE builds SET pinned = true WHERE id = 7;
SELECT retention_add_policy('builds', dataset_by => 'project', partition_by => 'major, minor', keep_last => 1, keep_if => 'pinned') \gset
SELECT results_eq($$SELECT dataset_key, partition_key, unit_time, row_count, verdict, reason FROM retention_preview('builds')
                    WHERE dataset_key = '{"project": null}' ORDER BY 2$$,
                  $$VALUES ('{"project": null}'::jsonb, '{"major": 1, "minor": 1}'::jsonb, NULL::timestamptz, 2::bigint, 'keep', 'keep_if'),
                           ('{"project": null}', '{"major": 2, "minor": 1}', NULL, 1, 'purge', 'not kept'),
                           ('{"project": null}', '{"major": 3, "minor": 1}', NULL, 1, 'keep', 'keep_last')$$,
                  'the preview has a row per partition; one row keeps its partition');
CREATE INDEX ON builds (project, major DESC, minor);
CALL takes('builds', 'partitions=4 rows=5', '4 6 7 9 10', 'keys order in their own type, greatest first and NULL last');
SELECT results_eq($$SELECT relation, action, reason, row_count FROM last_audit
                    WHERE dataset_key = '{"project": "a"}' AND partition_key = '{"major": 9, "minor": 1}'$$,
                  $$VALUES ('public.builds', 'purge', 'not kept', 2::bigint)$$, 'the audit has a row per partition');
SELECT retention_add_policy('builds', partition_by => 'project', keep_if => 'pinned', replace => true) \gset
CALL takes('builds', 'partitions=2 rows=2', '6 7 9', 'keep_if may be a partition policy''s only rule');

CREATE TYPE stage AS ENUM ('nightly', 'beta', 'final');
CREATE TABLE releases (id int, stage stage, tag text COLLATE "C", at timestamptz, size numeric, flags int[]);
INSERT INTO releases VALUES (1, 'nightly', 'a', ago(1), 1.0, '{1}'), (2, 'final', 'B', ago(2), 1.00, '{1,2}'), (3, 'beta', 'C', ago(1), 2, '{2}');
CREATE FUNCTION newest(key text, time_column text DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT retention_add_policy('releases', partition_by => key, time_column => time_column, keep_last => 1, replace => true);
    SELECT string_agg(partition_key ->> key, ' ') FROM retention_preview('releases') WHERE verdict = 'keep'
$$;
SELECT is(newest('stage'), 'final', 'an enum has its own order');
SELECT is(newest('tag'), 'a', 'and text its own collation');
SELECT is(newest('stage', 'at'), 'beta', 'time comes first, then the key');
SELECT is(newest('flags'), '[2]', 'an array is a key too');
SELECT is(newest('size'), '2', 'so is a numeric');
CALL takes('releases', 'partitions=1 rows=2', '3', 'whose equal values are one partition, however they are written');

CREATE TABLE scans (id int, run int, kind text);
INSERT INTO scans VALUES (1, 1, 'temp'), (2, 1, 'final'), (3, 2, 'temp'), (4, 3, 'final');
CREATE INDEX ON scans (run);
SELECT retention_add_policy('scans', partition_by => 'run', only_where => $$kind = 'temp'$$, keep_last => 1) \gset
CALL takes('scans', 'partitions=1 rows=1', '2 3 4', 'only_where takes part of a partition, and hides others from keep_last');

-- Children have the same row addresses as their parent.
CREATE TABLE logs (id int PRIMARY KEY, at timestamptz);
CREATE TABLE logs_web (url text) INHERITS (logs);
CREATE TABLE logs_db (query text, at timestamptz, id int NOT NULL);
ALTER TABLE logs_db INHERIT logs;
INSERT INTO logs VALUES (1, ago(9)), (2, ago(0));
INSERT INTO logs_web VALUES (3, ago(0)), (4, ago(8));
INSERT INTO logs_db (id, at) VALUES (5, ago(7)), (6, ago(1));
SELECT retention_add_policy('logs', time_column => 'at', expire_after => '5d', batch_rows => 1) \gset
CALL takes('logs', 'rows=3', '2 3 6', 'a policy covers inheritance children');
SELECT retention_add_policy('logs', time_column => 'at', keep_last => 1, replace => true) \gset
CALL takes('logs', 'rows=2', '3', 'and ranks their rows together');

CREATE TABLE clash (id int, t int, u int, "time" timestamptz, number int, reason int, k1 int, rows int, unit int, flags boolean);
INSERT INTO clash SELECT n, 1, n, ago(9 - n), 1, 1, n, 1, 1, false FROM generate_series(1, 3) n;
CREATE INDEX ON clash (t, number, reason, rows, unit, u, k1);
SELECT retention_add_policy('clash', dataset_by => 't, number, reason, rows, unit', partition_by => 'u, k1', time_column => 'time',
                            keep_last => 1, keep_if => 'flags', only_where => 'clash IS NOT NULL AND t = 1') \gset
CALL takes('clash', 'partitions=2 rows=2', '3', 'columns may have the names that the extension''s own SQL uses');

SELECT * FROM finish();
