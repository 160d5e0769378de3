-- Leaves that pg_partman partitions in their turn.  Their owner has no rights on its tables.
-- requires: pg_partman
SET TimeZone = 'UTC';
SET client_min_messages = error;
SELECT no_plan();

CREATE SCHEMA partman;
CREATE EXTENSION pg_partman SCHEMA partman;
CREATE ROLE ann;
SELECT extversion >= '5' AS modern FROM pg_extension WHERE extname = 'pg_partman' \gset

-- Days, each partitioned by its half.
CREATE PROCEDURE make(name text, modern boolean) LANGUAGE plpgsql AS $$
DECLARE
    kind text := CASE WHEN modern THEN 'range' ELSE 'native' END;
    member regclass;
BEGIN
    EXECUTE format('CREATE TABLE %I (at timestamptz NOT NULL) PARTITION BY RANGE (at)', name);
    PERFORM partman.create_parent(p_parent_table => 'public.' || name, p_control => 'at', p_premake => 1, p_type => kind,
                                  p_interval => '1 day', p_start_partition => (current_date - 5)::text);
    EXECUTE format('SELECT partman.create_sub_parent(p_top_parent => %L, p_control => ''at'', p_type => %L, p_premake => 1,
                        p_interval => ''12 hours'', %s => ''yes'')', 'public.' || name, kind,
                   CASE WHEN modern THEN 'p_declarative_check' ELSE 'p_native_check' END);
    EXECUTE format('INSERT INTO %I SELECT current_date - generate_series(0, 5) + time ''06:00''', name);
    FOR member IN SELECT relid FROM pg_partition_tree(name) LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO ann', member);
    END LOOP;
END $$;
CREATE VIEW strays AS
    SELECT parent_table FROM partman.part_config
    WHERE NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = to_regclass(parent_table) AND (relispartition OR relname !~ '_p'));
CREATE FUNCTION configured(name text) RETURNS bigint LANGUAGE sql
    RETURN (SELECT count(*) FROM partman.part_config WHERE starts_with(parent_table, 'public.' || name));

CALL make('dropped', :'modern');
CALL make('detached', :'modern');
SELECT configured('dropped') AS before \gset
SELECT retention_add_policy('dropped', expire_after => '2 days'),
       retention_add_policy('detached', expire_after => '2 days', leaves => 'detach') \gset
SELECT is(row_count, 3::bigint, policy || ': the old days go') FROM retention_apply(as_of => current_date);
SELECT is(configured(name), :before - 3::bigint, name || ': and only they leave part_config') FROM unnest('{dropped,detached}'::text[]) name;
SELECT is_empty('TABLE strays', 'which names no table that has gone');
SELECT lives_ok('SELECT partman.run_maintenance()', 'so pg_partman works on');

CALL make('scratch', :'modern');
SELECT format('DROP TABLE %s', partdefid::regclass) FROM pg_partitioned_table
WHERE partdefid <> 0 AND partrelid IN (SELECT relid FROM pg_partition_tree('scratch')) \gexec
SELECT retention_drop_table_after('scratch', '1 day') \gset
SET retention.allow_future_as_of = on;
CALL retention_apply_batched('scratch_ttl', as_of => now() + interval '1 year');
SELECT hasnt_table('scratch', 'a TTL drops the table');
SELECT is(configured('scratch'), 0::bigint, 'and takes it out of part_config');
SELECT lives_ok('SELECT partman.run_maintenance()', 'so pg_partman works on');

SELECT * FROM finish();
