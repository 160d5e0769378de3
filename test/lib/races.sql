-- The SQL side of RaceTest.pm.

-- The gate.  Each batch that takes rows writes the audit last, whatever its path, so a trigger there
-- stops a pass without changing its plan.  Batch N waits for advisory lock N.
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(nextval(current_setting('race.counter')));
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT ON _retention.audit FOR EACH STATEMENT
    WHEN (current_setting('race.counter', true) <> '') EXECUTE FUNCTION gate();

CREATE FUNCTION waits(application text, lock_type text) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM pg_stat_activity
               WHERE application_name = application AND wait_event LIKE lock_type
                   AND cardinality(pg_blocking_pids(pid)) > 0);

CREATE FUNCTION let_through() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';

-- A schema and a policy, both named after the shape, which must be first on the search path.
-- "events" has 20 runs of 5 rows, of which the runs 1 to 12 have expired, oldest first.  A batch takes
-- at most 10 rows.  Where there are "notes", each event has one.
CREATE PROCEDURE load(shape text, options text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP SCHEMA IF EXISTS %1$I CASCADE; CREATE SCHEMA %1$I', shape);
    CREATE SEQUENCE batches;
    EXECUTE 'CREATE TABLE events (id integer NOT NULL, run integer NOT NULL, at timestamptz NOT NULL,
                                  flag boolean NOT NULL DEFAULT false,
                                  archived boolean NOT NULL DEFAULT false, padding char(1000) DEFAULT '''')'
        || CASE shape WHEN 'leaves' THEN ' PARTITION BY RANGE (id)' ELSE '' END;
    IF shape = 'leaves' THEN
        CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (MINVALUE) TO (31);
        CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (31) TO (46);
        CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (46) TO (MAXVALUE);
    END IF;
    ALTER TABLE events ADD PRIMARY KEY (id);
    INSERT INTO events (id, run, at)
    SELECT n, (n + 4) / 5, now() - CASE WHEN n <= 60 THEN 1000 - n ELSE 1 END * interval '1 day'
    FROM generate_series(1, 100) n;

    CASE shape
    WHEN 'indexed' THEN
        -- Enough other rows that the index is the cheaper way.
        INSERT INTO events (id, run, at) SELECT n, 20, now() FROM generate_series(10001, 11500) n;
        CREATE INDEX ON events (at);
        ANALYZE events;
    WHEN 'triggered' THEN
        CREATE TRIGGER watch BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION let_through();
    WHEN 'related', 'big_partitions', 'moved' THEN
        CREATE TABLE notes (event integer REFERENCES events, flag boolean NOT NULL DEFAULT false);
        INSERT INTO notes SELECT id FROM events;
    ELSE
    END CASE;
    IF shape = 'moved' THEN
        CREATE TABLE old_events (LIKE events);
        CREATE TABLE old_notes (LIKE notes);
    END IF;

    EXECUTE format(
        'SELECT retention_add_policy(''events'', name => %L, time_column => ''at'', expire_after => ''30 days'', %s)',
        shape, concat_ws(', ', nullif(options, ''), CASE shape
            WHEN 'ranked' THEN 'batch_rows => 10, keep_last => 3'
            WHEN 'partitions' THEN 'batch_rows => 10, partition_by => ''run'''
            WHEN 'big_partitions' THEN 'batch_rows => 6, partition_by => ''run'''
            WHEN 'moved' THEN 'batch_rows => 10, move_to => ''old_events'''
            WHEN 'archived' THEN 'batch_rows => 10, archive_set => ''archived = true'''
            ELSE 'batch_rows => 10' END));
    IF to_regclass('notes') IS NOT NULL THEN
        PERFORM retention_add_related(shape, 'notes', move_to => to_regclass('old_notes'));
    END IF;
    CREATE TABLE start AS
    SELECT count(*) AS events, (SELECT coalesce(max(pass_id), 0) FROM _retention.audit) AS pass_id FROM events;
END $$;

-- Which of the runs 1 to 12 are left, as in '11 12'; one that has lost rows shows as '11(3)'.
CREATE FUNCTION old_runs() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(run || CASE n WHEN 5 THEN '' ELSE '(' || n || ')' END, ' ' ORDER BY run), '')
            FROM (SELECT run, count(*) AS n FROM events WHERE run <= 12 AND NOT archived GROUP BY run) runs);
END $$;

-- The rows of a table that the audit has since load().
CREATE FUNCTION audited(table_name text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(sum(row_count), 0) FROM retention_audit
            WHERE relation = current_schema || '.' || table_name AND pass_id > (SELECT pass_id FROM start));
END $$;

-- What must hold after any commit, if only passes have removed rows; 'sound', or what does not.
CREATE FUNCTION soundness() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    gone bigint := (SELECT events FROM start) - (SELECT count(*) FROM events WHERE NOT archived);
    faults text[];
BEGIN
    IF gone <> audited('events') THEN
        faults := faults || format('%s events went, and the audit has %s', gone, audited('events'));
    END IF;
    IF gone <> (SELECT coalesce(sum(row_count), 0) FROM retention_passes
                WHERE policy = current_schema AND pass_id > (SELECT pass_id FROM start)) THEN
        faults := faults || text 'retention_passes disagrees';
    END IF;
    IF (SELECT count(*) FROM events WHERE id BETWEEN 61 AND 100 AND NOT archived) <> 40 THEN
        faults := faults || text 'a fresh row went';
    END IF;
    IF to_regclass('notes') IS NOT NULL THEN
        IF (SELECT count(*) FROM notes) + audited('notes') <> 100 THEN
            faults := faults || text 'the audit of notes is wrong';
        END IF;
        IF EXISTS (SELECT FROM notes WHERE event NOT IN (SELECT id FROM events)) THEN
            faults := faults || text 'a note is an orphan';
        END IF;
        -- Only a partition that takes several batches may lose its notes ahead of its events.
        IF EXISTS (SELECT FROM events WHERE id NOT IN (SELECT event FROM notes) AND run NOT IN
                   (SELECT (partition_key->>'run')::integer FROM retention_runs
                    WHERE policy = current_schema AND state = 'partly purged')) THEN
            faults := faults || text 'an event lost its note';
        END IF;
    END IF;
    IF to_regclass('old_events') IS NOT NULL THEN
        IF (SELECT (count(*), count(DISTINCT id)) <> (100::bigint, 100::bigint)
            FROM (SELECT id FROM events UNION ALL SELECT id FROM old_events) e)
            OR (SELECT (count(*), count(DISTINCT event)) <> (100::bigint, 100::bigint)
                FROM (SELECT event FROM notes UNION ALL SELECT event FROM old_notes) n) THEN
            faults := faults || text 'a moved row is lost or is in both tables';
        END IF;
    END IF;
    RETURN coalesce(array_to_string(faults, '; '), 'sound');
END $$;
