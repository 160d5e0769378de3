-- A write to a partition voids its export mark.
SET client_min_messages = error;
SELECT no_plan();

CREATE TABLE sheets (run int, cell text, at timestamptz DEFAULT '2020-01-01');
SELECT retention_add_policy('sheets', partition_by => 'run', export_only => true, batch_rows => 2) \gset
CREATE PROCEDURE export_anew() LANGUAGE sql AS $$
    DELETE FROM sheets;
    INSERT INTO sheets SELECT run, 'cell ' || n FROM unnest('{1,2,NULL}'::int[]) run, generate_series(1, 5) n;
    SELECT retention_mark_exported('sheets', jsonb_build_object('run', run)) FROM sheets GROUP BY run $$;
CREATE VIEW exported AS SELECT partition_key->>'run' AS run FROM retention_runs WHERE state = 'exported';

BEGIN;
CALL export_anew();
INSERT INTO sheets VALUES (1, 'late');
UPDATE sheets SET cell = 'changed' WHERE run IS NULL AND cell = 'cell 1';
COMMIT;
SELECT is(remaining('exported', 'run'), '2', 'an insert or an update voids a mark, even in its transaction');
SELECT is(row_count, 5::bigint, 'a dry run knows') FROM retention_apply('sheets', dry_run => true);
SELECT is(purged('sheets'), 5, 'only the untouched partition goes');
SELECT retention_mark_exported('sheets', '{"run": 1}') \gset
SELECT is(purged('sheets'), 6, 'a new mark counts');

CALL export_anew();
VACUUM FULL sheets;
ALTER TABLE sheets ADD note text;
SELECT retention_alter_policy('sheets', time_zone => 'Asia/Tokyo') \gset
SELECT is(purged('sheets'), 15, 'a rewrite, an empty new column and another zone void nothing');

CALL export_anew();
CALL retention_apply_batched('sheets', time_limit => '1 microsecond');
SELECT is(count(*), 1::bigint, 'a pass ends in mid-partition') FROM retention_runs WHERE state = 'partly purged';
CALL retention_apply_batched('sheets');
SELECT is_empty('TABLE sheets', 'a later pass finishes what one began');

CALL export_anew();
DELETE FROM sheets WHERE run IS DISTINCT FROM 1;
CALL retention_apply_batched('sheets', time_limit => '1 microsecond');
INSERT INTO sheets VALUES (1, 'late');
SELECT purged('sheets') \gset
SELECT is(purged('sheets'), 0, 'unless it was written to in between');
SELECT retention_mark_exported('sheets', '{"run": 1}') \gset
SELECT is(purged('sheets'), 4, 'the rest can be marked again');

CREATE FUNCTION write_late() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sheets SELECT run, 'late' FROM generate_series(1, 2) run WHERE NOT EXISTS (SELECT FROM sheets WHERE cell = 'late');
    RETURN NULL;
END $$;
CALL export_anew();
DELETE FROM sheets WHERE run IS NULL;
CREATE TRIGGER write_late AFTER DELETE ON sheets EXECUTE FUNCTION write_late();
CALL retention_apply_batched('sheets');
CALL retention_apply_batched('sheets');
SELECT is(count(*), 2::bigint, 'rows that are written in mid-pass stay') FROM sheets WHERE cell = 'late';
SELECT is(count(*), 6::bigint, 'with all of a partition that was not begun') FROM sheets WHERE run = 2;
DROP TRIGGER write_late ON sheets;

CALL export_anew();
UPDATE _retention.run SET export_digest = NULL;
SELECT is(purged('sheets'), 0, 'a mark of 1.0, which does not say what was exported, is void');
SELECT is_empty('TABLE exported', 'and shows so');

SELECT * FROM finish();
