# A pass that ends after a reader's snapshot was running then, and not interrupted.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events AS SELECT timestamptz '2020-01-01' AS at;
	CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
		AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	CREATE TRIGGER gate AFTER DELETE ON events EXECUTE FUNCTION gate();
	DO $$ BEGIN PERFORM retention_add_policy('events', name => 'watched', time_column => 'at', expire_after => '1 year'); END $$;
}

teardown
{
	DROP TABLE events;
	DROP FUNCTION gate();
}

session monitor
step close	{ SELECT pg_advisory_lock(1); }
step begin	{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step look	{ SELECT status, problem ~ 'interrupted' IS TRUE AS alarm FROM retention_passes JOIN retention_health USING (policy) WHERE policy = 'watched'; }
step open	{ SELECT pg_advisory_unlock(1); }
step commit	{ COMMIT; }

session pass
setup		{ SET client_min_messages = warning; }
step apply	{ CALL retention_apply_batched('watched'); }
step ended	{ }

permutation close apply begin look open ended look commit look
