-- A purge with undo_for, followed by a restore, leaves all tables as they were.

CREATE UNLOGGED TABLE stress.before_purge (line text);

-- Each table and each of its rows, but for those that users' triggers insert or update.
CREATE FUNCTION stress.all_rows() RETURNS SETOF text LANGUAGE plpgsql SET TimeZone = UTC SET extra_float_digits = 3 AS $$
DECLARE
    heap regclass;
BEGIN
    FOR heap IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'c'::regnamespace AND relkind = 'r' AND relname <> 'log'
          AND relname NOT IN (SELECT child FROM stress.link WHERE on_delete = 'TRIGGER SET NULL')
    LOOP
        RETURN NEXT heap::text;
        RETURN QUERY EXECUTE format('SELECT %L || to_jsonb(t)::text FROM ONLY %1$s t', heap);
    END LOOP;
END $$;

CREATE FUNCTION stress.check_restore(s stress.spec) RETURNS void LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    -- A restore of some rows first sorts them into units.  Those that need others conflict for now.
    BEGIN
        PERFORM FROM retention_restore(s.policy, only_where => 'id % 3 = 0') WHERE s.seed % 2 = 1;
    EXCEPTION WHEN no_data_found THEN
    END;
    BEGIN
        PERFORM FROM retention_restore(s.policy);
    EXCEPTION WHEN no_data_found THEN
    END;
    PERFORM stress.expect('the tables after a restore', ARRAY(SELECT stress.all_rows()), ARRAY(TABLE stress.before_purge));
    PERFORM stress.expect('the store after a restore', ARRAY(SELECT u::text FROM retention_undoable u), '{}');
END $$;
