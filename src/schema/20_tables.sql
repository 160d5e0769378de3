-- The private tables.  They name tables and roles by table_ref and role_ref, and columns by name, so
-- that a dump restores into a new database.  There are no foreign keys between them: the C code
-- removes dependent rows.

-- The option columns are those of src/metadata/option_list.h.  NULL is "not set".
CREATE TABLE _retention.policy (
	name text PRIMARY KEY,
	relation _retention.table_ref NOT NULL,
	owner _retention.role_ref NOT NULL,	-- the table's owner who last approved it
	action text NOT NULL,
	paused boolean NOT NULL,
	created_at timestamptz NOT NULL,
	revision bigint NOT NULL,		-- rises whenever the rule changes
	search_path text NOT NULL,
	table_name text NOT NULL,		-- as its expressions know it
	ttl interval,
	keep_parent boolean NOT NULL,
	partition_by text,
	dataset_by text,
	only_where text,
	time_column text,
	time_format text,
	time_zone text,
	by_arrival boolean,
	expire_after interval,
	max_total_rows bigint,
	shrink_to bigint,
	min_dataset_rows bigint,
	export_only boolean,
	keep_last integer,
	keep_if text,
	overrides_from text,
	archive_set text,
	move_to _retention.table_ref,	-- 0 once the target is dropped
	leaves text,
	stop_above_percent numeric,
	mask_first boolean,
	run_every interval,
	manual boolean,
	after_write boolean,
	batch_rows integer,
	rows_per_second integer,
	workers integer,
	artifact_type text,
	on_purge text,
	undo_for interval,
	run_between text,
	expire_if text,
	paused_with_all boolean NOT NULL DEFAULT false,	-- not by name, and not added paused
	waiting_since timestamptz,		-- the change that started its last wait
	waiting_until timestamptz,
	template_schemas text,			-- of a template: its pattern
	template_version bigint NOT NULL DEFAULT 0,
	template_skips text[],			-- the schemas whose copies were removed
	template text,					-- of a copy: its template
	copied_version bigint			-- NULL once the copy no longer follows its template
);
CREATE INDEX ON _retention.policy (relation);
CREATE INDEX ON _retention.policy (move_to) WHERE move_to IS NOT NULL;
CREATE INDEX ON _retention.policy (name) WHERE after_write;
CREATE INDEX ON _retention.policy (template) WHERE template IS NOT NULL;
CREATE INDEX ON _retention.policy (template_schemas) WHERE template_schemas IS NOT NULL;

-- What a policy's names resolved to when it was approved.  Not dumped: a policy without a row here
-- was restored from a dump.
CREATE TABLE _retention.policy_binding (
	policy text PRIMARY KEY,
	fingerprint text[] NOT NULL,
	origin text[] NOT NULL DEFAULT _retention.origin(),
	restored_from text,				-- set once the database is found to be a copy
	confirmed_at timestamptz NOT NULL DEFAULT clock_timestamp(),	-- its last change or resume
	template_problem text,			-- the schemas that a template does not fit, and why
	template_summary text			-- the same, without any value from a table
);

-- How a policy's passes went.  Not dumped.  Only passes write it.
CREATE TABLE _retention.policy_status (
	policy text PRIMARY KEY,
	last_started_at timestamptz,
	last_finished_at timestamptz,
	last_status text,
	last_detail text,
	last_success timestamptz,
	skipped_count bigint NOT NULL DEFAULT 0,
	overdue_since timestamptz,
	consecutive_failures bigint NOT NULL DEFAULT 0,
	rows_total bigint NOT NULL DEFAULT 0,	-- less those of passes still marked as running
	consecutive_stalls bigint NOT NULL DEFAULT 0,	-- passes that left work and took no row
	period_count bigint NOT NULL DEFAULT 0,	-- how many periods overrides_from gave at the last complete pass
	limited boolean NOT NULL DEFAULT false,	-- the last pass was by name, with a row_limit
	wait_ended timestamptz,			-- the waiting_since that a pass by name has ended
	recent_starts timestamptz[] NOT NULL DEFAULT '{}'	-- of the last five passes, newest first
) WITH (fillfactor = 50);

CREATE TABLE _retention.related (
	policy text,
	relation _retention.table_ref NOT NULL,
	position integer NOT NULL,		-- the order in which they were added
	via _retention.table_ref,
	columns text[] NOT NULL,
	parent_columns text[] NOT NULL,
	only_where text,
	table_name text NOT NULL,
	move_to _retention.table_ref,	-- 0 once the target is dropped
	discard boolean NOT NULL,
	on_purge text,
	link integer,					-- tells the links of one table apart; NULL is 0
	expressions text[],				-- for each pair whose entry in "columns" is empty
	parent_expressions text[],
	PRIMARY KEY (policy, position)
);

-- The unique indexes on keys use this digest, since a key may be too long for an index entry.
CREATE FUNCTION _retention.key_digest(dataset_key jsonb, partition_key jsonb) RETURNS bytea
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
	RETURN pg_catalog.sha256(pg_catalog.byteacat(pg_catalog.jsonb_send(dataset_key),
												 pg_catalog.jsonb_send(partition_key)));

CREATE SEQUENCE _retention.entry_id;

CREATE TABLE _retention.override (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	dataset_key jsonb NOT NULL,
	keep_last integer,
	expire_after interval,
	forever boolean NOT NULL
);
CREATE UNIQUE INDEX ON _retention.override (policy, _retention.key_digest(dataset_key, '{}'));
CREATE INDEX ON _retention.override (policy) WHERE expire_after IS NOT NULL;
CREATE INDEX ON _retention.override (policy) WHERE keep_last > 0;

-- What is known of a partition beyond its rows.  A policy without dataset_by has the key {}.
CREATE TABLE _retention.run (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	dataset_key jsonb NOT NULL,
	partition_key jsonb NOT NULL,
	at timestamptz NOT NULL,
	recorded boolean NOT NULL DEFAULT false,	-- a unit even without rows
	exported boolean NOT NULL DEFAULT false,
	partly_purged boolean NOT NULL DEFAULT false,
	-- While the verdict of a partly purged run stands: its reason, and a checksum of the row
	-- versions that are left.
	verdict_reason text,
	verdict_checksum bigint,
	export_digest bigint,			-- of the exported rows; a mark without it does not count
	related_checksum bigint			-- once an exported run is partly gone: of its related rows
);
CREATE UNIQUE INDEX ON _retention.run (policy, _retention.key_digest(dataset_key, partition_key));

CREATE SEQUENCE _retention.hold_id;

CREATE TABLE _retention.hold (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.hold_id'),
	relation _retention.table_ref NOT NULL,
	reason text NOT NULL,
	condition text,
	until timestamptz,
	owner _retention.role_ref NOT NULL,	-- the table's owner who last approved the condition
	search_path text NOT NULL,
	time_zone text NOT NULL,
	table_name text NOT NULL,
	placed_by text NOT NULL,
	placed_at timestamptz NOT NULL,
	released_at timestamptz,
	cascade boolean NOT NULL DEFAULT false,
	enforce boolean NOT NULL DEFAULT false,
	period retention_period			-- of retention_keep_at_least, which writes the condition
);
CREATE INDEX ON _retention.hold (relation) WHERE released_at IS NULL;
CREATE INDEX hold_terms_idx ON _retention.hold
	(pg_catalog.hashtextextended(reason || coalesce(condition, ''), relation::oid::bigint)) WHERE released_at IS NULL;
CREATE INDEX hold_cascade_idx ON _retention.hold (id) WHERE released_at IS NULL AND cascade;
CREATE INDEX hold_bracket_idx ON _retention.hold (id) WHERE released_at IS NULL AND pg_catalog.strpos(condition, '(') > 0;

-- What the names in a hold's condition resolved to when it was approved.  Not dumped.
CREATE TABLE _retention.hold_binding (
	hold_id bigint PRIMARY KEY,
	fingerprint text NOT NULL
);
CREATE INDEX hold_binding_reads_idx ON _retention.hold_binding (hold_id) WHERE fingerprint ~ '(^| )[0-9]+( |$)|[(]';

CREATE SEQUENCE _retention.pass_id;

CREATE TABLE _retention.pass (
	id bigint PRIMARY KEY,
	policy text NOT NULL,
	owner _retention.role_ref NOT NULL,
	started_at timestamptz NOT NULL,
	finished_at timestamptz,
	as_of timestamptz NOT NULL,
	status text NOT NULL,
	partition_count bigint NOT NULL,
	row_count bigint NOT NULL,
	related_count bigint NOT NULL,
	skipped_count bigint NOT NULL,
	batch_count bigint NOT NULL,
	detail text,
	pid integer NOT NULL,
	phase text,
	rows_estimated bigint,
	method text,
	cutoff timestamptz,
	summary text					-- detail, without any value from a table
) WITH (fillfactor = 80);
CREATE INDEX ON _retention.pass (policy) WHERE status = 'running';
CREATE INDEX ON _retention.pass (started_at);

-- Holds and changes of policy take a number from pass_id too.
CREATE TABLE _retention.audit (
	pass_id bigint,
	unit bigint,					-- the partition's number in the pass; 0 without partitions
	relation text,
	at timestamptz NOT NULL,
	policy text,
	owner _retention.role_ref NOT NULL,
	action text NOT NULL,
	reason text,
	dataset_key jsonb,
	partition_key jsonb,
	target jsonb,
	row_count bigint NOT NULL,
	run_by text NOT NULL,
	detail text,
	PRIMARY KEY (pass_id, unit, relation)
);
CREATE INDEX ON _retention.audit (policy, pass_id);
CREATE INDEX ON _retention.audit (relation) WHERE action = 'policy';
CREATE INDEX audit_prune_idx ON _retention.audit (owner) WHERE action = 'prune';

CREATE FUNCTION _retention.guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'retention_guard';
CREATE FUNCTION _retention.skip_replicated() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'retention_skip_replicated';
