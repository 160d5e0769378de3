
-- Overlaps and masks.  A member is stored as its type prints it in UTC; NULL is the member NULL.

-- On a query node.  A view's definition holds the id, which, unlike an OID, survives a dump.
CREATE TABLE _retention.overlap (
	id uuid PRIMARY KEY,
	relation _retention.table_ref NOT NULL UNIQUE
);

CREATE TABLE _retention.overlap_source (
	overlap uuid,
	position integer,				-- from 1, best first
	relation _retention.table_ref NOT NULL,
	member_column text NOT NULL,
	PRIMARY KEY (overlap, position)
);

-- The members that a view's first source does not serve.
CREATE TABLE _retention.route (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	overlap uuid NOT NULL,
	member text,
	source integer NOT NULL			-- a position; 0 hides the member
);
CREATE INDEX ON _retention.route (overlap, source);

CREATE TABLE _retention.received_mask (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	relation _retention.table_ref NOT NULL,	-- the source
	member_column text NOT NULL,
	member text,
	masked_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON _retention.received_mask (relation);

-- The latest request applied for a source.  Not dumped: no request is in flight across a restore.
CREATE TABLE _retention.received_generation (
	relation _retention.table_ref PRIMARY KEY,
	generation bigint NOT NULL
);

-- On a data node.
CREATE TABLE _retention.query_node (
	relation _retention.table_ref,
	member_column text,
	server text,
	source text,
	PRIMARY KEY (relation, member_column, server, source)
);

CREATE TABLE _retention.mask (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	relation _retention.table_ref NOT NULL,
	member_column text NOT NULL,
	member text,
	policy text,					-- NULL if retention_mask() placed it
	state text NOT NULL,			-- see src/overlap/mask.h
	row_count bigint NOT NULL,		-- of the member when it was masked, or when its purge began
	checksum bigint,				-- of its row versions, when its purge began
	masked_at timestamptz NOT NULL
);
CREATE INDEX ON _retention.mask (relation);

CREATE SEQUENCE _retention.mask_generation;

