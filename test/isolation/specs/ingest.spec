# Ingests of one dataset take turns, and a replace is all or nothing to its readers.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE feed AS SELECT generate_series(1, 2) AS id;
	CREATE TABLE loads (shop text, run int, id int);
	INSERT INTO loads VALUES ('a', 1, 0);
	CREATE FUNCTION shop(name text) RETURNS jsonb LANGUAGE sql RETURN jsonb_build_object('shop', name);
	DO $$BEGIN PERFORM retention_add_policy('loads', dataset_by => 'shop', partition_by => 'run'); END$$;
}
teardown { DROP TABLE feed, loads; DROP FUNCTION shop; }

session one
setup { SET client_min_messages = warning; }
step begin1 { BEGIN; }
step new1 { SELECT * FROM retention_ingest('loads', 'TABLE feed', 'incremental', 'id', shop('a')); }
step replace1 { SELECT * FROM retention_ingest('loads', 'TABLE feed', 'replace', dataset => shop('a')); }
step feed1 { INSERT INTO feed VALUES (3); }
step lock1 { SELECT id FROM loads FOR SHARE; }
step commit1 { COMMIT; }
step abort1 { ROLLBACK; }

session two
setup { SET client_min_messages = warning; }
step snapshot2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM loads; }
step new2 { SELECT * FROM retention_ingest('loads', 'TABLE feed', 'incremental', 'id', shop('a')); }
step other2 { SELECT * FROM retention_ingest('loads', 'TABLE feed', dataset => shop('b')); }
step replace2 { SELECT * FROM retention_ingest('loads', 'SELECT 9 AS id', 'replace', dataset => shop('a')); }
step replace_other2 { SELECT * FROM retention_ingest('loads', 'TABLE feed', 'replace', dataset => shop('b')); }
step try_replace2
{
	DO $$BEGIN
		PERFORM retention_ingest('loads', 'SELECT 9 AS id', 'replace', dataset => shop('a'));
	EXCEPTION WHEN lock_not_available THEN RAISE WARNING '%', SQLERRM;
	END$$;
}
step pause2 { DO $$BEGIN PERFORM retention_pause('loads'); END$$; }
step remove2 { DO $$BEGIN PERFORM retention_remove_policy('loads'); END$$; }
step leftovers2 { SELECT (SELECT count(*) FROM _retention.run) AS runs, (SELECT count(*) FROM _retention.ingest) AS marks; }
step read2 { SELECT string_agg(concat(shop, run, ':', id), ' ' ORDER BY shop, run, id) AS loads FROM loads; }
step end2 { ROLLBACK; }

# Distinct runs and no duplicates.
permutation begin1 new1 other2 new2 feed1 commit1 read2
permutation begin1 new1 new2 abort1 read2
permutation snapshot2 new1 new2 end2 read2

# The old data or the new.
permutation begin1 replace1 read2 commit1 read2
permutation snapshot2 replace1 read2 end2 read2
permutation begin1 replace1 replace2 commit1 read2
permutation begin1 replace1 replace_other2 commit1 read2
permutation begin1 lock1 try_replace2(*) read2 commit1

# A policy can be paused during an ingest, but is removed only after it.
permutation begin1 new1 pause2 remove2 commit1 leftovers2
