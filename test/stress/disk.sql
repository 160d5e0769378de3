-- A move whose plan needs temporary files, and whose target outgrows 17 MB on the way.
CREATE TABLE hot AS
SELECT id, id % 50 AS tenant, timestamptz '2020-01-01' + id * interval '1 minute' AS at, repeat('x', 100) AS filler
FROM generate_series(1, 30000) id;
CREATE TABLE cold (LIKE hot) WITH (fillfactor = 10);
SELECT retention_add_policy('hot', dataset_by => 'tenant', time_column => 'at', keep_last => 2, move_to => 'cold', batch_rows => 1000);

-- A purge whose plan outgrows 17 MB, though its table does not.
CREATE TABLE wide AS SELECT id, timestamptz '2020-01-01' + id * interval '1 minute' AS at FROM generate_series(1, 300000) id;
SELECT retention_add_policy('wide', time_column => 'at', keep_last => 10);

CREATE PROCEDURE check_limited() LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (SELECT count(*) = 2 FROM retention_passes WHERE status = 'more' AND row_count = 1000 AND method ~ 'temporary space'),
        'under temp_file_limit, both passes go as far as row_limit';
END $$;

CREATE PROCEDURE check_wide() LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (SELECT status = 'done' AND method ~ 'temporary space' FROM retention_passes WHERE policy ~ 'wide'),
        'with a full disk under its plan, the pass makes smaller ones';
    ASSERT (SELECT count(*) = 10 AND min(id) = 299991 FROM wide), 'and leaves what the whole plan would';
END $$;

CREATE PROCEDURE check_rows(finished boolean DEFAULT false) LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (SELECT count(*) = 30000 AND count(DISTINCT id) = 30000 FROM (TABLE hot UNION ALL TABLE cold) rows),
        'each row is in one of the two tables';
    ASSERT (SELECT count(*) FROM cold) = (SELECT coalesce(sum(row_count), 0) FROM retention_audit WHERE policy ~ 'hot'), 'the audit is exact';
    ASSERT (SELECT count(*) FROM hot WHERE id > 29900) = 100, 'the newest rows stay';
    ASSERT NOT EXISTS (SELECT FROM retention_passes WHERE status = 'running'), 'no pass is left running';
    ASSERT NOT EXISTS (SELECT FROM pg_ls_tmpdir()), 'no temporary file is left';
    ASSERT NOT finished OR (SELECT count(*) FROM hot) = 100, 'the next pass finishes the work';
END $$;

CREATE PROCEDURE check_failure_shows() LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (SELECT count(*) FROM cold) > 2000, 'the disk filled in mid-pass';
    ASSERT (SELECT state = 'failing' AND problem LIKE '%could not extend%' FROM retention_health WHERE policy ~ 'hot'),
        'retention_health gives the cause';
END $$;
