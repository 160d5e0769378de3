# A TTL's drop gives way, and takes only what is still due when it has its lock.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE scratch AS SELECT 1 AS k;
	CREATE TABLE rolling (k int) PARTITION BY LIST (k);
	CREATE TABLE rolling_1 PARTITION OF rolling FOR VALUES IN (1);
	CREATE TABLE rolling_2 PARTITION OF rolling FOR VALUES IN (2);
	CREATE TABLE rolling_3 (k int);
	DO $$BEGIN
		PERFORM retention_drop_table_after('scratch', '0 seconds'), retention_drop_table_after('rolling', '0 seconds');
	END$$;
}
teardown { DROP TABLE IF EXISTS scratch, rolling, rolling_1, rolling_3; }

session app
setup { SET client_min_messages = warning; BEGIN; }
step read { SELECT count(*) FROM scratch; }
step read_parent { SELECT count(*) FROM rolling; }
step read_leaf { SELECT count(*) FROM rolling_1; }
step write { INSERT INTO scratch VALUES (2); }
step hold { DO $$BEGIN PERFORM retention_hold('scratch', 'evidence'); END$$; }
step attach { ALTER TABLE rolling ATTACH PARTITION rolling_3 FOR VALUES IN (3); }
step detach { ALTER TABLE rolling DETACH PARTITION rolling_1; }
step commit { COMMIT; }

session pass
setup { SET client_min_messages = warning; SET retention.lock_timeout = '20ms'; }
step patient { SET retention.lock_timeout = '1min'; }
step drop { SELECT status, partition_count, row_count, regexp_replace(detail, 'hold \d+', 'hold N') AS detail FROM retention_apply('scratch_ttl'); }
step roll { SELECT status, partition_count, row_count, detail FROM retention_apply('rolling_ttl'); }
step tables { SELECT string_agg(relname, ' ' ORDER BY relname) AS tables FROM pg_class WHERE relname ~ '^(scratch|rolling)'; }

# It gives way to a reader, and is retried.
permutation read drop(*) tables commit drop tables
permutation read_parent roll(*) tables commit roll tables
permutation read_leaf roll(*) tables commit roll tables

# What commits while it waits is counted, or keeps the table.
permutation patient write drop commit tables
permutation patient hold drop commit tables
permutation patient attach roll commit tables
permutation patient detach roll commit tables
