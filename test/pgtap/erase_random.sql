-- Random people, holds and earlier passes: an erasure does what a plain model of its rules says.
SELECT plan(2);
SET client_min_messages = error;

-- Every row has a number of its own, and knows its person.  The extension is told of neither.
CREATE TABLE model (id int PRIMARY KEY, relation text, person int, parent int, reference int, held boolean, at timestamptz);
CREATE TABLE faults (seed int, person int, fault text);
CREATE TABLE seen (action text, stored boolean);

CREATE PROCEDURE build(seed int) LANGUAGE plpgsql AS $$
DECLARE
	step record;
BEGIN
	PERFORM setseed(seed / 1000.0);
	DROP SCHEMA IF EXISTS c CASCADE;
	CREATE SCHEMA c;
	TRUNCATE model;
	INSERT INTO model SELECT n, 'people', n, NULL, NULL, random() < 0.1, now() FROM generate_series(1, 6) n;
	FOR step IN VALUES ('orders', 'people', 100), ('items', 'orders', 200), ('logs', 'people', 300), ('traces', 'logs', 400) LOOP
		INSERT INTO model
		SELECT step.column3 + row_number() OVER (), step.column1, person, id, NULL, random() < 0.08,
			now() - interval '3 years' * round(random())
		FROM model, generate_series(1, 3) n WHERE relation = step.column2 AND random() + 0 * n < 0.6;
	END LOOP;
	-- An order may reference anybody's order, itself included.
	UPDATE model m SET reference = (SELECT id FROM model WHERE relation = m.relation ORDER BY random() LIMIT 1)
	WHERE relation = 'orders' AND random() < 0.3;

	CREATE TABLE c.people (id int PRIMARY KEY, parent int, reference int, at timestamptz);
	CREATE TABLE c.orders (LIKE c.people INCLUDING ALL, FOREIGN KEY (parent) REFERENCES c.people);
	CREATE TABLE c.items (LIKE c.people, FOREIGN KEY (parent) REFERENCES c.orders ON DELETE CASCADE);
	CREATE TABLE c.logs (LIKE c.people);
	CREATE TABLE c.traces (LIKE c.people);
	CREATE TABLE c.old_logs (LIKE c.people);
	ALTER TABLE c.orders ADD FOREIGN KEY (reference) REFERENCES c.orders;
	FOR step IN VALUES ('people'), ('orders'), ('items'), ('logs'), ('traces') LOOP
		EXECUTE format('INSERT INTO c.%I SELECT id, parent, reference, at FROM model WHERE relation = %1$L', step.column1);
	END LOOP;
	IF seed % 2 = 0 THEN
		CREATE FUNCTION c.pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER pass BEFORE DELETE ON c.items FOR EACH ROW EXECUTE FUNCTION c.pass();
	END IF;

	PERFORM retention_add_policy('c.people'), retention_add_related('c.people', 'c.orders'),
		retention_add_related('c.people', 'c.logs', join_on => 'parent = id'),
		retention_add_related('c.people', 'c.traces', via => 'c.logs', join_on => 'parent = id'),
		retention_add_policy('c.logs', time_column => 'at', expire_after => '1 year', move_to => 'c.old_logs'),
		retention_add_policy('c.traces', time_column => 'at', expire_after => '1 year', undo_for => '1 day'),
		retention_add_policy('c.orders', time_column => 'at', expire_after => '1 year', undo_for => '1 day', only_where => 'reference IS NULL');
	PERFORM FROM retention_apply('c.*');
	PERFORM retention_hold(('c.' || relation)::regclass, 'case', format('id IN (%s)', string_agg(id::text, ', ')))
	FROM model WHERE held GROUP BY relation;
END $$;

CREATE FUNCTION present() RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
	RETURN ARRAY(SELECT id FROM (TABLE c.people UNION ALL TABLE c.orders UNION ALL TABLE c.items UNION ALL TABLE c.logs
		UNION ALL TABLE c.traces UNION ALL TABLE c.old_logs UNION ALL SELECT * FROM retention_purged(NULL::c.orders)
		UNION ALL SELECT * FROM retention_purged(NULL::c.items) UNION ALL SELECT * FROM retention_purged(NULL::c.traces)) r ORDER BY 1);
END $$;

CREATE PROCEDURE erase_and_compare(seed int, who int) LANGUAGE plpgsql AS $$
DECLARE
	key jsonb := jsonb_build_object('id', who);
	foreseen text[] := ARRAY(SELECT (relation, action, row_count)::text FROM retention_erase('c.people', key, 'r', dry_run => true));
	gone bigint;
BEGIN
	CREATE TABLE receipt AS SELECT * FROM retention_erase('c.people', key, 'request ' || seed || ' ' || who);
	WITH RECURSIVE kept AS (SELECT * FROM model WHERE held OR person <> who
							UNION SELECT m.* FROM kept k JOIN model m ON m.id IN (k.parent, k.reference))
	DELETE FROM model WHERE id NOT IN (SELECT id FROM kept);
	GET DIAGNOSTICS gone = ROW_COUNT;
	INSERT INTO seen SELECT action, reason LIKE '%undo store' FROM receipt;
	INSERT INTO faults SELECT seed, who, fault FROM (VALUES
		('the rows that are left', present() = ARRAY(SELECT id FROM model ORDER BY 1)),
		('the dry run', foreseen = ARRAY(SELECT (relation, action, row_count)::text FROM receipt)),
		('the count of erased rows', gone = (SELECT coalesce(sum(row_count), 0) FROM receipt WHERE action = 'erase')),
		('the audit', gone = (SELECT sum(row_count) FROM retention_audit WHERE reason = 'request ' || seed || ' ' || who)),
		('the count of kept rows', (SELECT count(*) FROM model WHERE person = who) =
			(SELECT coalesce(sum(row_count), 0) FROM receipt WHERE action = 'keep' AND reason ~ 'hold|key'))) v (fault, agrees)
	WHERE agrees IS NOT TRUE;
	DROP TABLE receipt;
END $$;

DO $$
BEGIN
	FOR seed IN 1 .. 6 LOOP
		CALL build(seed);
		FOR who IN 1 .. 4 LOOP
			CALL erase_and_compare(seed, who);
		END LOOP;
		COMMIT;
	END LOOP;
END $$;

SELECT is_empty('TABLE faults', 'the extension agrees with the model');
SELECT is(count(DISTINCT (action, stored IS TRUE)), 4::bigint, 'live and stored rows were erased and kept') FROM seen;
SELECT * FROM finish();
