-- What purges with undo_for have removed.  docs/undo.md describes the format.
CREATE TABLE _retention.undo (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	policy_relation _retention.table_ref NOT NULL,
	pass_id bigint NOT NULL,
	batch bigint NOT NULL,
	purged_at timestamptz NOT NULL,
	restorable_until timestamptz NOT NULL,
	relation _retention.table_ref NOT NULL,
	table_number integer NOT NULL,
	columns text[] NOT NULL,
	forms text[] NOT NULL,
	roles text NOT NULL,
	links text[] NOT NULL,
	leaves text[] NOT NULL,
	encoding text NOT NULL,
	row_count integer NOT NULL,
	format integer NOT NULL,
	data bytea NOT NULL
);
CREATE INDEX ON _retention.undo (pass_id, batch);
CREATE INDEX ON _retention.undo (policy);
CREATE INDEX ON _retention.undo (policy_relation);
CREATE INDEX ON _retention.undo (relation);
CREATE INDEX ON _retention.undo (restorable_until);

DO $$
BEGIN
	IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
		ALTER TABLE _retention.undo ALTER data SET COMPRESSION lz4;
	END IF;
END
$$;

-- The names that tables with stored rows have had, by which the backup of a swap is known when it is
-- dropped.  Chunks with a lower id than "ended" were stored before the table lost the name.
CREATE TABLE _retention.former_name (
	relation oid,
	name text,
	owner oid NOT NULL,
	ended bigint NOT NULL,
	PRIMARY KEY (relation, name)
);

CREATE VIEW retention_undoable WITH (security_barrier) AS
	SELECT u.pass_id, u.policy, u.relation::regclass,
		coalesce(sum(u.row_count) FILTER (WHERE u.roles !~ 'o'), sum(u.row_count)) AS row_count,
		min(u.purged_at) AS purged_at, min(u.restorable_until) AS restorable_until,
		sum(pg_catalog.pg_column_size(u.data)) AS bytes
	FROM _retention.undo u
	JOIN pg_catalog.pg_class c ON c.oid = u.relation
	LEFT JOIN pg_catalog.pg_class p ON p.oid = u.policy_relation
	WHERE u.row_count > 0 AND (_retention.may_see(c.relowner) OR _retention.may_see(p.relowner))
	GROUP BY 1, 2, 3;
COMMENT ON VIEW retention_undoable IS 'what each pass has left in the undo store, table by table';

CREATE FUNCTION retention_purged(row_type anyelement, pass_id bigint DEFAULT NULL) RETURNS SETOF anyelement
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_purged IS 'the rows of a table that are in the undo store';

CREATE FUNCTION retention_restore(policy text, pass_id bigint DEFAULT NULL, since timestamptz DEFAULT NULL,
	only_where text DEFAULT NULL, dry_run boolean DEFAULT false, fire_triggers boolean DEFAULT true)
	RETURNS TABLE (relation text, restored bigint, conflicts bigint) LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_restore IS 'put purged rows back from the undo store, and pause their policy';

CREATE FUNCTION retention_forget(policy text, pass_id bigint DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_forget IS 'empty a policy''s undo store now';

