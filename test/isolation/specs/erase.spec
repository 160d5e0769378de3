# An erasure beside a pass, a writer and a hold: no deadlock, no row counted twice, none missed.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE people (id integer PRIMARY KEY);
	CREATE TABLE logins (id integer, person integer REFERENCES people, at timestamptz);
	INSERT INTO people VALUES (1), (2);
	INSERT INTO logins VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-02'), (3, 1, now());
	SELECT FROM retention_add_policy('logins', time_column => 'at', expire_after => '30 days');
	SELECT FROM retention_add_policy('people');
	SELECT FROM retention_add_related('people', 'logins');
	CREATE TABLE started AS SELECT clock_timestamp() AS at;
}

teardown
{
	SET client_min_messages = error;
	DROP TABLE logins, people, started;
	DROP FUNCTION IF EXISTS wait_at_gate;
}

session eraser
step e_begin	{ BEGIN; }
step erase		{ SELECT relation, action, row_count FROM retention_erase('people', jsonb_build_object('id', 1), 'request'); }
step e_commit	{ COMMIT; }
step audit
{
	SELECT (SELECT sum(row_count) FROM retention_audit WHERE relation = 'public.logins' AND at > (TABLE started)) AS audited,
		(SELECT array_agg(id ORDER BY id) FROM logins) AS remaining;
}

session other
setup			{ SET client_min_messages = warning; }
step begin		{ BEGIN; }
step pass		{ SELECT status, row_count FROM retention_apply('logins'); }
step add		{ INSERT INTO logins VALUES (4, 1, now()); }
step give_away	{ UPDATE logins SET person = 2 WHERE id = 3; }
step touch		{ UPDATE people SET id = id WHERE id = 1; }
step hold		{ SELECT FROM retention_hold('logins', 'lawsuit', 'id = 3'); }
step commit		{ COMMIT; }
step small		{ SELECT FROM retention_alter_policy('logins', batch_rows => 1); }
step batched	{ CALL retention_apply_batched('logins'); }

# A trigger stops the pass in its first batch, until the gate opens.
session gate
step close
{
	CREATE OR REPLACE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1); RETURN OLD; END';
	CREATE TRIGGER wait_at_gate BEFORE DELETE ON logins FOR EACH ROW EXECUTE FUNCTION wait_at_gate();
	SELECT FROM pg_advisory_lock(1);
}
step open		{ SELECT FROM pg_advisory_unlock(1); }

permutation begin pass erase commit audit
permutation e_begin erase pass e_commit pass audit
permutation begin add erase commit audit
# While it waits for one row, it has no lock on another.
permutation begin give_away erase touch commit audit
permutation begin hold erase commit audit
# A pass that commits its batches has a row of the person's in hand.
permutation small close batched erase(batched) open audit
