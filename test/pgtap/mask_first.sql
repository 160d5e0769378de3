-- mask_first with overlap views in the table's own database.  Passes commit, so there is no BEGIN.
SET client_min_messages = warning;
SELECT no_plan();

CREATE TABLE cold (day date, run int, region text);
INSERT INTO cold SELECT date '2026-06-01' + d, d * 2 + r, 'r' || d / 2
FROM generate_series(0, 3) d, generate_series(0, 1) r, generate_series(1, 5);

CREATE FUNCTION last_pass() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', status, row_count, skipped_count, detail) FROM retention_passes
    ORDER BY pass_id DESC LIMIT 1 $$;

-- Partitions that are finer than members, and a reader that checks each batch.
CREATE TABLE runs AS TABLE cold;
SELECT retention_create_overlap('by_day', 'day', '{runs,cold}'),
       retention_add_policy('runs', partition_by => 'run', keep_last => 3, mask_first => true,
                            batch_rows => 3) \gset
CREATE TABLE totals (n bigint);
CREATE FUNCTION take_total() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO totals SELECT count(*) FROM by_day;
    RETURN NULL;
END $$;
CREATE TRIGGER take_total AFTER DELETE ON runs EXECUTE FUNCTION take_total();
SELECT is((SELECT row_count || ' ' || skipped_count FROM retention_apply('runs', dry_run => true)),
          '20 5', 'a dry run');
CALL retention_apply_batched('runs');
SELECT is(remaining('runs', 'run'), '4 5 6 7', 'a run stays with the rest of its day');
SELECT matches(last_pass(), '^done 20 5 .*2026-06-03', 'the pass names that day');
SELECT is(remaining('totals', 'n'), '40', 'the total was right in every batch');
SELECT is_empty('TABLE retention_masks', 'no mask is left');

-- Rows outside only_where belong to their member too.
CREATE TABLE scoped AS TABLE cold;
SELECT retention_create_overlap('by_region', 'region', '{scoped,cold}'),
       retention_add_policy('scoped', time_column => 'day', expire_after => '1 day',
                            only_where => 'run <> 7', mask_first => true) \gset
CALL retention_apply_batched('scoped', as_of => t0());
SELECT is(remaining('scoped', 'run'), '4 5 6 7', 'only_where keeps a member');

-- A row that turns up in a masked member keeps the mask on.
SELECT retention_remove_policy('scoped'),
       retention_add_policy('scoped', time_column => 'day', expire_after => '1 day',
                            mask_first => true) \gset
CALL retention_apply_batched('scoped', as_of => t0(), row_limit => 2);
INSERT INTO scoped SELECT '2027-01-01', 9, 'r1' FROM generate_series(1, 2);
CALL retention_apply_batched('scoped', as_of => t0());
SELECT is((SELECT count(*) FROM by_region), 40::bigint, 'as many new rows as were purged mislead nobody');
SELECT matches(last_pass(), 'partly purged member ''r1''.*masked', 'the pass reports the member');
DELETE FROM scoped;
SELECT retention_alter_policy('scoped', mask_first => false) \gset
CALL retention_apply_batched('scoped', as_of => t0());
SELECT is_empty('TABLE retention_masks', 'a policy clears its masks even after mask_first is off');

-- A partition that gains a row of a member that is not masked stays.
CREATE TABLE late AS SELECT * FROM cold WHERE run < 4;
CREATE TABLE copies AS TABLE cold UNION ALL VALUES (date '2026-06-02', 3, 'new');
CREATE FUNCTION add_late_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO late SELECT '2026-06-02', 3, 'new' WHERE NOT EXISTS (SELECT FROM late WHERE region = 'new');
    RETURN NULL;
END $$;
CREATE TRIGGER add_late_row AFTER DELETE ON late EXECUTE FUNCTION add_late_row();
SELECT retention_create_overlap('late_view', 'region', '{late,copies}'),
       retention_add_policy('late', partition_by => 'run', time_column => 'day',
                            expire_after => '1 day', mask_first => true, batch_rows => 5) \gset
CALL retention_apply_batched('late', as_of => t0());
SELECT is(remaining('late', 'region'), 'new r0', 'no row goes unmasked');
DROP TRIGGER add_late_row ON late;
CALL retention_apply_batched('late', as_of => t0());
SELECT is_empty('SELECT FROM late UNION ALL SELECT FROM retention_masks', 'the next pass takes it');

-- Leaves
CREATE TABLE ranged (LIKE cold) PARTITION BY RANGE (day);
CREATE TABLE ranged_1 PARTITION OF ranged FOR VALUES FROM ('2026-06-01') TO ('2026-06-03');
CREATE TABLE ranged_2 PARTITION OF ranged FOR VALUES FROM ('2026-06-03') TO ('2026-06-04');
CREATE TABLE ranged_3 PARTITION OF ranged FOR VALUES FROM ('2026-06-04') TO ('2026-07-01');
INSERT INTO ranged TABLE cold;
UPDATE ranged SET day = '2026-06-29' WHERE run = 7;
SELECT retention_create_overlap('ranged_view', 'region', '{ranged,cold}'),
       retention_add_policy('ranged', expire_after => '10 days', mask_first => true) \gset
SELECT is((SELECT row_count FROM retention_apply('ranged', dry_run => true, as_of => t0())), 20::bigint,
          'a dry run over leaves');
CALL retention_apply_batched('ranged', as_of => t0());
SELECT is(to_regclass('ranged_1'), NULL, 'a leaf of whole members is dropped');
SELECT is(remaining('ranged', 'run'), '4 5 6 7', 'one with part of a member is not');
SELECT is((SELECT count(*) FROM ranged_view), 40::bigint, 'the total is right');

SELECT retention_remove_policy('ranged'),
       retention_add_policy('ranged_2', time_column => 'day', expire_after => '1 day', mask_first => true) \gset
\set ON_ERROR_STOP off
CALL retention_apply_batched('ranged_2', as_of => t0());
\set ON_ERROR_STOP on
SELECT matches(last_pass(), '^failed 0.*public.ranged\M', 'a leaf cannot mask for its parent');

-- A member goes only once a later source has it.
CREATE TABLE hot AS TABLE cold;
CREATE TABLE warm AS SELECT * FROM cold WHERE run < 2;
CREATE TABLE frozen AS SELECT * FROM cold WHERE run IN (2, 3);
INSERT INTO hot VALUES (NULL, 8, 'r9');
SELECT retention_create_overlap('tiers', 'day', '{hot,warm,frozen}'),
       count(retention_add_policy(name::regclass, partition_by => 'run', keep_if => 'false', mask_first => true))
FROM unnest('{hot,warm,frozen}'::text[]) name \gset
SELECT is((SELECT row_count || ' ' || skipped_count FROM retention_apply('hot', dry_run => true)), '20 21',
          'a dry run foresees which members have no copy');
CALL retention_apply_batched('hot');
SELECT is((SELECT count(*) FROM tiers), 41::bigint, 'members without a copy stay, NULL too');
SELECT matches(last_pass(), '^done 20 21 .*no later source.*2026-06-03', 'the others go, and the pass says why');
CALL retention_apply_batched('warm');
SELECT is(remaining('warm', 'run'), '0 1', 'so it is for a source in the middle');
CALL retention_apply_batched('frozen');
SELECT is_empty('TABLE frozen', 'members end at the last source');
INSERT INTO warm TABLE hot;
CALL retention_apply_batched('hot');
SELECT is_empty('SELECT FROM hot UNION ALL SELECT FROM retention_masks', 'once copied, they go');

-- Nobody to tell
CREATE TABLE alone AS TABLE cold;
SELECT retention_add_policy('alone', partition_by => 'run', keep_last => 1, mask_first => true) \gset
CALL retention_apply_batched('alone');
SELECT is(remaining('alone', 'run'), '7', 'a table without query nodes is purged as usual');

-- Another policy finishes what a removed one began.
CREATE TABLE handed AS TABLE cold;
SELECT retention_create_overlap('handed_view', 'region', '{handed,cold}'),
       retention_add_policy('handed', name => 'first', time_column => 'day', expire_after => '1 day', mask_first => true) \gset
CALL retention_apply_batched('first', t0(), row_limit => 4);
SET client_min_messages = error;
SELECT retention_remove_policy('first'),
       retention_add_policy('handed', time_column => 'day', expire_after => '1 day', mask_first => true) \gset
SELECT isnt_empty($$SELECT FROM retention_masks WHERE relation = 'handed'::regclass$$, 'a half-purged member stays masked without its policy');
CALL retention_apply_batched('handed', t0());
SELECT is_empty($$SELECT FROM retention_masks WHERE relation = 'handed'::regclass$$, 'until another has finished it');

CREATE TABLE bytewise (region text COLLATE "C");
CREATE TABLE posix (region text COLLATE "POSIX");
SELECT refuses($$SELECT retention_create_overlap('mixed', 'region', '{bytewise,posix}')$$, 'region.*collation', 'sources must agree on collations');

-- A related table is not masked.
CREATE TABLE heads AS TABLE cold;
CREATE TABLE tails AS TABLE cold;
SELECT retention_add_policy('heads', time_column => 'day', expire_after => '1 day', mask_first => true),
       retention_add_related('heads', 'tails', join_on => 'run'), retention_create_overlap('tails_view', 'day', '{tails,cold}') \gset
SELECT refuses($$SELECT retention_apply('heads', as_of => t0(), dry_run => true)$$, 'cannot mask for the readers of public.tails', 'a related table in an overlap');
\set ON_ERROR_STOP off
CALL retention_apply_batched('heads', t0());
\set ON_ERROR_STOP on
SELECT is(count(*), 40::bigint, 'loses no rows under its readers') FROM tails_view;
DROP VIEW tails_view;
CALL retention_apply_batched('heads', t0());
SELECT is_empty('TABLE tails', 'without readers it goes along');

SELECT * FROM finish();
