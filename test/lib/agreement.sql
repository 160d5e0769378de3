-- Helpers that apply a policy in every way there is, and compare.  Include with \ir.
SET client_min_messages = error;

-- As in 'partitions=2 rows=5'.  Zeros and the status "done" are left out.
CREATE FUNCTION tap.summary(status text, partitions numeric, rows numeric, related numeric, skipped numeric)
RETURNS text LANGUAGE sql
RETURN coalesce(nullif(concat_ws(' ', nullif(status, 'done'), 'partitions=' || nullif(partitions, 0),
                                 'rows=' || nullif(rows, 0), 'related=' || nullif(related, 0),
                                 'skipped=' || nullif(skipped, 0)), ''), 'nothing');

CREATE FUNCTION tap.predicted(name text, as_of timestamptz DEFAULT tap.t0(), row_limit bigint DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN (SELECT tap.summary(status, partition_count, row_count, related_count, skipped_count)
        FROM public.retention_apply(name, true, as_of, row_limit));

CREATE FUNCTION tap.applied(name text, as_of timestamptz DEFAULT tap.t0(), row_limit bigint DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN (SELECT tap.summary(status, partition_count, row_count, related_count, skipped_count)
        FROM public.retention_apply(name, false, as_of, row_limit));

-- The preview's rows by reason, as in 'expire_after=2, not expired=1'.
CREATE FUNCTION tap.reasons(name text, as_of timestamptz DEFAULT tap.t0()) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(reason || '=' || rows, ', ' ORDER BY reason COLLATE "C")
        FROM (SELECT reason, sum(row_count) AS rows FROM public.retention_preview(name, as_of) GROUP BY 1) r);

CREATE FUNCTION tap.ago(days numeric) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(extract(epoch FROM tap.t0() AT TIME ZONE 'UTC') - days * 86400);

CREATE VIEW tap.last_pass AS SELECT * FROM public.retention_passes ORDER BY pass_id DESC LIMIT 1;
CREATE VIEW tap.last_audit AS SELECT a.* FROM public.retention_audit a JOIN tap.last_pass USING (pass_id);
GRANT SELECT ON tap.last_pass, tap.last_audit TO PUBLIC;

-- A checksum of each of the test's tables that the caller can read.
CREATE FUNCTION tap.contents() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    checksum text;
    checksums text[];
BEGIN
    FOR relation IN SELECT oid FROM pg_class
                    WHERE relkind = 'r' AND relpersistence <> 't' AND has_table_privilege(oid, 'SELECT')
                      AND has_schema_privilege(relnamespace, 'USAGE')
                      AND relnamespace::regnamespace::text !~ '^(pg_|_retention|information_schema|partman|tap$)'
                    ORDER BY oid LOOP
        EXECUTE format('SELECT sum(hashtext(whole::text)) FROM ONLY %s whole', relation) INTO checksum;
        checksums := checksums || concat(relation, ' ', checksum);
    END LOOP;
    RETURN checksums;
END $$;

-- The last pass: its counts, and its audit.
CREATE FUNCTION tap.recorded() RETURNS text[] LANGUAGE sql
RETURN (SELECT tap.summary(status, partition_count, row_count, related_count, skipped_count) FROM tap.last_pass)
    || ARRAY(SELECT (relation, action, dataset_key, partition_key, target, row_count)::text
             FROM tap.last_audit ORDER BY 1);

-- What retention_apply would record and leave.  It is rolled back.
CREATE FUNCTION tap.rehearsed(name text, as_of timestamptz, row_limit bigint, OUT counts text, OUT outcome text[])
LANGUAGE plpgsql AS $$
BEGIN
    counts := tap.applied(name, as_of, row_limit);
    outcome := tap.recorded() || tap.contents();
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- One test: a batched pass has these counts and leaves these ids (NULL: any).  An atomic pass must do the very same,
-- and the audit must add up.  So must the dry run and the preview, unless only a real pass can find out.
CREATE PROCEDURE tap.takes(name text, counts text, survivors text, description text,
                           as_of timestamptz DEFAULT tap.t0(), row_limit bigint DEFAULT NULL,
                           foreseen boolean DEFAULT true, INOUT result text DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    policy record;
    previewed bigint := (SELECT coalesce(sum(row_count), 0) FROM public.retention_preview(name, as_of) WHERE verdict <> 'keep');
    predicted text := tap.predicted(name, as_of, row_limit);
    atomic record;
    outcome text[];
    pass record;
    audited record;
BEGIN
    SELECT p.relation, (pg_identify_object('pg_class'::regclass, p.relation, 0)).identity INTO policy
    FROM public.retention_policies p WHERE p.policy = name;
    atomic := tap.rehearsed(name, as_of, row_limit);
    CALL public.retention_apply_batched(name, as_of, row_limit);
    outcome := tap.recorded() || tap.contents();
    SELECT * INTO pass FROM tap.last_pass;
    SELECT coalesce(sum(row_count) FILTER (WHERE relation = policy.identity), 0) AS rows,
           coalesce(sum(row_count) FILTER (WHERE relation <> policy.identity), 0) AS related
    INTO audited FROM tap.last_audit WHERE reason <> 'cascade';
    result := tap.is(
        concat_ws('; ', outcome[1],
            CASE WHEN survivors IS NOT NULL THEN tap.remaining(policy.relation::text) END,
            CASE WHEN foreseen AND predicted <> outcome[1] THEN 'but the dry run has ' || predicted END,
            CASE WHEN foreseen AND pass.status = 'done' AND previewed <> pass.row_count THEN 'but the preview has ' || previewed END,
            CASE WHEN atomic.counts <> outcome[1] THEN 'but the atomic pass has ' || atomic.counts END,
            CASE WHEN atomic.outcome <> outcome THEN
                'but the atomic pass leaves ' || ARRAY(SELECT unnest(atomic.outcome) EXCEPT SELECT unnest(outcome))::text END,
            CASE WHEN (audited.rows, audited.related) <> (pass.row_count, pass.related_count) THEN 'but the audit has ' || audited END),
        concat_ws('; ', counts, survivors), description);
END $$;
