-- Undo whatever ALTER DEFAULT PRIVILEGES granted on the private tables and the views, or withheld
-- from the functions.  Views filter their own rows, and functions check ownership.
DO $$
DECLARE
	member record;
BEGIN
	FOR member IN
		SELECT DISTINCT c.oid::regclass AS relation, a.grantee
		FROM pg_class c
		JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
		JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'retention',
			aclexplode(c.relacl) a
		WHERE a.grantee <> c.relowner
	LOOP
		EXECUTE format('REVOKE ALL ON %s FROM %s', member.relation,
					   CASE member.grantee WHEN 0 THEN 'PUBLIC' ELSE member.grantee::regrole::text END);
	END LOOP;

	FOR member IN
		SELECT o.type, o.identity
		FROM pg_depend d
		JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'retention',
			pg_identify_object(d.classid, d.objid, 0) o
		WHERE d.deptype = 'e'
			AND (o.type IN ('function', 'procedure') OR o.type = 'view' AND o.schema <> '_retention')
	LOOP
		EXECUTE format('GRANT %s %s TO PUBLIC',
					   CASE member.type WHEN 'view' THEN 'SELECT ON' ELSE 'EXECUTE ON ROUTINE' END,
					   member.identity);
	END LOOP;
END
$$;

-- Without this, pg_dump would fail for the database's owner even with --schema-only.
GRANT SELECT ON ALL SEQUENCES IN SCHEMA _retention TO PUBLIC;
GRANT SELECT ON _retention.dump TO PUBLIC;
GRANT INSERT ON _retention.dump TO pg_database_owner;

-- "guard" stops members of pg_write_all_data, whom no REVOKE binds, and who could otherwise run code
-- as any table's owner.  "skip_replicated" keeps a publication FOR ALL TABLES from giving its
-- subscriber policies that would start to purge at once.
DO $$
DECLARE
	private regclass;
BEGIN
	FOR private IN SELECT oid FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r'
		AND relname <> 'dump'
	LOOP
		EXECUTE format('CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON %s '
			'EXECUTE FUNCTION _retention.guard()', private);
		EXECUTE format('CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON %s '
			'FOR EACH ROW EXECUTE FUNCTION _retention.skip_replicated()', private);
		EXECUTE format('ALTER TABLE %s ENABLE REPLICA TRIGGER skip_replicated', private);
	END LOOP;
	IF EXISTS (SELECT FROM pg_publication WHERE puballtables) THEN
		RAISE WARNING 'a publication FOR ALL TABLES now includes the private tables of retention'
		USING HINT = 'Run CREATE EXTENSION retention on its subscribers before you add a policy, or they will stop.';
	END IF;
END
$$;
