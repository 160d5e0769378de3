# A partition that takes several batches is finished by a later pass, unless it is held, kept or
# written in the meantime.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE results (run integer, id integer, pinned boolean DEFAULT false);
	INSERT INTO results SELECT 1, n FROM generate_series(1, 6) n;
	INSERT INTO results VALUES (2, 7);
	SELECT FROM retention_add_policy('results', partition_by => 'run', keep_last => 1, keep_if => 'pinned',
									 batch_rows => 2);

	-- The gate: the second batch waits for advisory lock 1 just before it commits.
	CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
		AS $$BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END$$;
	CREATE TRIGGER gate AFTER UPDATE ON _retention.audit FOR EACH ROW EXECUTE FUNCTION gate();
}

teardown
{
	DROP TABLE results;
	DROP FUNCTION gate CASCADE;
}

session application
setup		{ SET client_min_messages = warning; }
step close	{ SELECT FROM pg_advisory_lock(1); }
step open	{ SELECT FROM pg_advisory_unlock(1); }
step cancel
{
	SELECT FROM pg_stat_activity, pg_cancel_backend(pid)
	WHERE datname = current_database() AND pg_backend_pid() = ANY (pg_blocking_pids(pid));
}
step drop_newer	{ DELETE FROM results WHERE run = 2; }
step reload	{ DELETE FROM results WHERE run = 1; INSERT INTO results VALUES (1, 11), (1, 12), (1, 13), (1, 14); }
step append	{ INSERT INTO results VALUES (1, 11); }
step pin	{ UPDATE results SET pinned = true WHERE id = 6; }
step hold	{ SELECT FROM retention_hold('results', 'lawsuit', 'id = 6'); }
step rewrite	{ VACUUM FULL results; }

session pass
setup		{ SET client_min_messages = warning; }
step purge	{ CALL retention_apply_batched('results'); }
step look
{
	SELECT ARRAY(SELECT id FROM results ORDER BY 1) AS results,
		ARRAY(SELECT state FROM retention_runs WHERE policy = 'results') AS runs;
}

# It is not ranked again, though it has become the newest.
permutation close purge(cancel) cancel look open drop_newer purge look
permutation close purge(cancel) cancel look open drop_newer rewrite purge look

permutation close purge(cancel) cancel look open drop_newer reload purge look
permutation close purge(cancel) cancel look open drop_newer append purge look
permutation close purge(cancel) cancel look open pin purge look
permutation close purge(cancel) cancel look open hold purge look

# The same between two batches of one pass.
permutation close purge append open look
permutation close purge pin open look
