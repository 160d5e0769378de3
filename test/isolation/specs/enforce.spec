# Once an enforced hold has committed, no delete of a held row commits, whatever its isolation level.

setup
{
	CREATE TABLE tenants (id integer PRIMARY KEY);
	CREATE TABLE tickets (id integer PRIMARY KEY, tenant integer REFERENCES tenants);
	CREATE TABLE replies (id integer, ticket integer REFERENCES tickets) PARTITION BY LIST (id);
	CREATE TABLE replies_1 PARTITION OF replies FOR VALUES IN (1, 2, 3);
	INSERT INTO tenants VALUES (1), (2);
	INSERT INTO tickets VALUES (1, 1), (2, 2);
	INSERT INTO replies VALUES (1, 1), (2, 2), (3, 2);
	CREATE FUNCTION try(statement text) RETURNS text LANGUAGE plpgsql AS
		$$BEGIN EXECUTE statement; RETURN 'done'; EXCEPTION WHEN restrict_violation THEN RETURN 'refused'; END$$;
}

teardown
{
	DO $$BEGIN PERFORM retention_release(hold_id) FROM retention_holds WHERE enforce; END$$;
	DROP TABLE replies, tickets, tenants;
	DROP FUNCTION try;
}

session lawyer
step begin		{ BEGIN; }
step begin_old	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM tenants LIMIT 0; }
step hold		{ SELECT FROM retention_hold('tenants', 'lawsuit', 'id = 1', cascade => true, enforce => true); }
step hold_other	{ SELECT FROM retention_hold('replies', 'other', 'id = 9', enforce => true); }
step adopt		{ UPDATE tickets SET tenant = 1 WHERE id = 2; }
step commit		{ COMMIT; }

session app
step committed		{ BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM tenants LIMIT 0; }
step repeatable		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM tenants LIMIT 0; }
step serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM tenants LIMIT 0; }
step delete_1		{ SELECT try('DELETE FROM replies WHERE id = 1'); }
step delete_2		{ SELECT try('DELETE FROM replies WHERE id = 2'); }
step delete_3		{ SELECT try('DELETE FROM replies WHERE id = 3'); }
step delete_4		{ SELECT try('DELETE FROM replies WHERE id = 4'); }
step add_leaf		{ CREATE TABLE replies_4 PARTITION OF replies FOR VALUES IN (4); INSERT INTO replies VALUES (4, 1); }
step drop			{ SELECT try('DROP TABLE replies_1'); }
step detach			{ SELECT try('ALTER TABLE replies DETACH PARTITION replies_1'); }
step end			{ COMMIT; }

# The snapshot is older than the hold.
permutation committed hold delete_1 delete_2 end
permutation repeatable hold delete_1 delete_2 end
permutation serializable hold delete_1 delete_2 end

# The hold waits for a delete that is under way, and the reverse.  The session has cached other holds.
permutation hold_other repeatable delete_1 hold end
permutation hold_other delete_2 repeatable begin hold delete_1 commit end
permutation begin hold drop commit
permutation begin hold detach commit

# A row comes under the hold after the snapshot.
permutation hold repeatable delete_3 adopt delete_2 end

# A leaf that the snapshot of the hold's own transaction does not show.
permutation begin_old add_leaf hold commit delete_4
