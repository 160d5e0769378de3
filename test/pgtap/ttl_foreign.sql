-- A table TTL drops a foreign table's definition, and leaves its rows where they are.
-- requires: postgres_fdw
\ir ../lib/agreement.sql
SET retention.allow_future_as_of = on;
SELECT no_plan();

-- The server leads back to this database, whose schema "remote" has the rows.
SELECT split_part(current_setting('unix_socket_directories'), ',', 1) AS socket, current_setting('port') AS port \gset
CREATE EXTENSION postgres_fdw;
CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'socket', port :'port', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard;
CREATE SCHEMA remote;
CREATE TABLE remote.scratch AS SELECT generate_series(1, 3) AS id;
CREATE TABLE remote.log_2 AS SELECT generate_series(21, 23) AS id;
CREATE TABLE remote.log_3 AS SELECT generate_series(31, 34) AS id;

CREATE FUNCTION expiry(name regclass) RETURNS timestamptz LANGUAGE sql
RETURN (SELECT expires_at FROM retention_expiry WHERE relation = name);
CREATE VIEW tables AS SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'f');

-- A foreign table
CREATE FOREIGN TABLE scratch (id int) SERVER shard OPTIONS (schema_name 'remote');
SELECT retention_drop_table_after('scratch', '1 day') \gset
SELECT expiry('scratch') AS due \gset
SELECT is(applied('scratch_ttl', :'due'::timestamptz - interval '1 us'), 'nothing', 'a foreign table stays until its time is up');
SELECT retention_hold('scratch', 'case', 'id = 2') AS hold \gset
SELECT is(verdict || ' ' || reason, 'keep hold', 'a hold on a remote row keeps it') FROM retention_preview('scratch_ttl', :'due');
SELECT applied('scratch_ttl', :'due') \gset
SELECT is(remaining('scratch'), '1 2 3', 'through a pass');
SELECT retention_release(:hold) \gset
SELECT is(predicted('scratch_ttl', :'due'), 'partitions=1', 'the dry run counts the table, and no rows');
SELECT is(applied('scratch_ttl', :'due'), 'partitions=1', 'so does the pass');
SELECT is_empty('TABLE tables', 'the foreign table is gone');
SELECT is(remaining('remote.scratch'), '1 2 3', 'its rows are not');
SELECT results_eq('SELECT relation, action, row_count FROM last_audit', $$VALUES ('public.scratch', 'drop', 0::bigint)$$,
                  'the audit claims none of them');

-- Foreign leaves beside a local one
CREATE TABLE log (id int) PARTITION BY RANGE (id);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20);
CREATE FOREIGN TABLE log_2 PARTITION OF log FOR VALUES FROM (20) TO (30) SERVER shard OPTIONS (schema_name 'remote');
INSERT INTO log VALUES (11), (12);
SELECT retention_drop_table_after('log', '1 day') \gset
SELECT clock_timestamp() AS before_leaf \gset
CREATE FOREIGN TABLE log_3 PARTITION OF log FOR VALUES FROM (30) TO (40) SERVER shard OPTIONS (schema_name 'remote');
SELECT ok(started_at BETWEEN :'before_leaf' AND now(), 'a later foreign leaf starts when it is created')
FROM (SELECT max(started_at) AS started_at FROM retention_expiry WHERE relation = 'log_3'::regclass) leaf;
SELECT expiry('log_3') AS due, expiry('log_3') - interval '1 us' AS sooner \gset
SELECT is(predicted('log_ttl', :'sooner'), 'partitions=2 rows=2', 'the dry run counts the earlier leaves, and only local rows');
CALL retention_apply_batched('log_ttl', :'sooner');
SELECT results_eq('SELECT relation, row_count FROM last_audit ORDER BY 1',
                  $$VALUES ('public.log_1', 2::bigint), ('public.log_2', 0)$$, 'so does the audit');
SELECT is(remaining('tables', 'relname'), 'log log_3', 'the later leaf keeps the parent');
SELECT is(applied('log_ttl', :'due'), 'partitions=2', 'until its own time is up');
SELECT is_empty('TABLE tables', 'and then both go');
SELECT is(remaining('remote.log_2') || ', ' || remaining('remote.log_3'), '21 22 23, 31 32 33 34', 'the remote rows stay');

SELECT * FROM finish();
