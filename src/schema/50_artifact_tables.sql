
-- What retention_ingest remembers of a dataset beyond its runs.  Its row is also the lock by which
-- ingests take turns.
CREATE TABLE _retention.ingest (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	dataset_key jsonb NOT NULL,
	last_run bigint NOT NULL DEFAULT 0,
	audit_read_to bigint NOT NULL DEFAULT 0,	-- last_run covers what earlier passes removed
	marks jsonb NOT NULL DEFAULT '{}'			-- by column: [greatest value as text, rows with it]
);
CREATE UNIQUE INDEX ON _retention.ingest (policy, _retention.key_digest(dataset_key, '{}'));

-- When a table TTL began to count for its table, and for each table below it.
CREATE TABLE _retention.clock (
	policy text,
	relation _retention.table_ref,
	started_at timestamptz NOT NULL,
	from_schema boolean NOT NULL DEFAULT false,	-- the policy comes from the schema's TTL
	PRIMARY KEY (relation, policy)
);
CREATE INDEX ON _retention.clock (policy);

-- The TTL that each schema gives its new tables.  It holds the schema's name, since pg_upgrade
-- refuses regnamespace.
CREATE TABLE _retention.schema_ttl (
	schema text PRIMARY KEY,
	ttl interval NOT NULL,
	set_at timestamptz NOT NULL,
	waiting_until timestamptz		-- for the TTLs that it gives, after it was shortened
);

-- When each table was created.  The time is part of the key because a restore creates the table
-- anew, and the row for that must not collide with the dumped one.
CREATE TABLE _retention.creation (
	relation _retention.table_ref,
	created_at timestamptz,
	PRIMARY KEY (relation, created_at)
);

