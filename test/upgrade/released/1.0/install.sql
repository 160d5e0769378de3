\echo Use "CREATE EXTENSION retention" to load this file. \quit

-- Passes run as a table's owner and call helper functions here, so everyone may look names up.
-- The tables grant nothing.
CREATE SCHEMA _retention;
GRANT USAGE ON SCHEMA _retention TO PUBLIC;
COMMENT ON SCHEMA _retention IS 'private tables and functions of the retention extension';

CREATE TYPE retention_period;

CREATE FUNCTION _retention.period_in(cstring) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_in';
CREATE FUNCTION _retention.period_out(retention_period) RETURNS cstring
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_out';
CREATE FUNCTION _retention.period_recv(internal) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_recv';
CREATE FUNCTION _retention.period_send(retention_period) RETURNS bytea
	LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'interval_send';

CREATE TYPE retention_period (
	INPUT = _retention.period_in, OUTPUT = _retention.period_out,
	RECEIVE = _retention.period_recv, SEND = _retention.period_send,
	LIKE = pg_catalog.interval
);
COMMENT ON TYPE retention_period IS 'a length of time with explicit units, from 0 to 1,000 years';

CREATE FUNCTION _retention.period(interval) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_interval';
CREATE FUNCTION _retention.period_of_text(text) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_text';
CREATE FUNCTION _retention.period_of_integer(integer) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_integer';

CREATE CAST (interval AS retention_period) WITH FUNCTION _retention.period(interval) AS IMPLICIT;
CREATE CAST (text AS retention_period) WITH FUNCTION _retention.period_of_text(text) AS IMPLICIT;
CREATE CAST (varchar AS retention_period) WITH FUNCTION _retention.period_of_text(text) AS IMPLICIT;
CREATE CAST (integer AS retention_period) WITH FUNCTION _retention.period_of_integer(integer) AS IMPLICIT;
CREATE CAST (retention_period AS interval) WITHOUT FUNCTION AS IMPLICIT;

-- How the private tables name tables and roles.  These are regclass and regrole, except that a name
-- which does not exist is no error: in a restore, that would lose every other hold or policy too.

CREATE TYPE _retention.table_ref;
CREATE FUNCTION _retention.table_ref_in(cstring) RETURNS _retention.table_ref
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_table_ref_in';
CREATE FUNCTION _retention.table_ref_out(_retention.table_ref) RETURNS cstring
LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'regclassout';
CREATE FUNCTION _retention.table_ref_recv(internal) RETURNS _retention.table_ref
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidrecv';
CREATE FUNCTION _retention.table_ref_send(_retention.table_ref) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidsend';
CREATE TYPE _retention.table_ref (
	INPUT = _retention.table_ref_in, OUTPUT = _retention.table_ref_out,
	RECEIVE = _retention.table_ref_recv, SEND = _retention.table_ref_send, LIKE = pg_catalog.oid);

CREATE CAST (_retention.table_ref AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (_retention.table_ref AS regclass) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (oid AS _retention.table_ref) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (regclass AS _retention.table_ref) WITHOUT FUNCTION AS ASSIGNMENT;

CREATE TYPE _retention.role_ref;
CREATE FUNCTION _retention.role_ref_in(cstring) RETURNS _retention.role_ref
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_role_ref_in';
CREATE FUNCTION _retention.role_ref_out(_retention.role_ref) RETURNS cstring
LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'regroleout';
CREATE FUNCTION _retention.role_ref_recv(internal) RETURNS _retention.role_ref
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidrecv';
CREATE FUNCTION _retention.role_ref_send(_retention.role_ref) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidsend';
CREATE TYPE _retention.role_ref (
	INPUT = _retention.role_ref_in, OUTPUT = _retention.role_ref_out,
	RECEIVE = _retention.role_ref_recv, SEND = _retention.role_ref_send, LIKE = pg_catalog.oid);

CREATE CAST (_retention.role_ref AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (oid AS _retention.role_ref) WITHOUT FUNCTION AS ASSIGNMENT;
-- Functions that generated SQL calls.  None reads a table.

CREATE FUNCTION _retention.time_of(value anyelement, format text) RETURNS timestamptz
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_time_of';

CREATE FUNCTION retention_as_of() RETURNS timestamptz
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_as_of';
COMMENT ON FUNCTION retention_as_of IS 'the instant at which the running pass judges; otherwise now()';

CREATE FUNCTION _retention.pass_is_alive(pass_id bigint) RETURNS boolean
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_pass_is_alive';

CREATE FUNCTION _retention.row_weight(xmin xid) RETURNS integer
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_row_weight';

CREATE FUNCTION _retention.picked(picks bytea, tableoid oid, ctid tid, xmin xid) RETURNS integer
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'retention_picked';

-- The private tables.  They hold references, never oid, and column names, never numbers,
-- so that a dump restores into a new database.  There are no foreign keys between them: the C code
-- removes dependent rows.

-- The option columns are those of src/catalog/options.c.  NULL is "not set".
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
	artifact_type text
);
CREATE INDEX ON _retention.policy (relation);
CREATE INDEX ON _retention.policy (move_to) WHERE move_to IS NOT NULL;
CREATE INDEX ON _retention.policy (name) WHERE after_write;

-- What a policy's names resolved to when it was approved.  Not dumped: a policy without a row here
-- was restored.
CREATE TABLE _retention.policy_binding (
	policy text PRIMARY KEY,
	fingerprint text[] NOT NULL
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
	consecutive_stalls bigint NOT NULL DEFAULT 0	-- passes that left work and took no row
) WITH (fillfactor = 50);

CREATE TABLE _retention.related (
	policy text,
	relation _retention.table_ref,
	position integer NOT NULL,		-- a table comes after its parent
	via _retention.table_ref,
	columns text[] NOT NULL,
	parent_columns text[] NOT NULL,
	only_where text,
	table_name text NOT NULL,
	move_to _retention.table_ref,	-- 0 once the target is dropped
	discard boolean NOT NULL,
	PRIMARY KEY (policy, relation)
);

-- Keys may be longer than an index entry.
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
	verdict_checksum bigint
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
	released_at timestamptz
);
CREATE INDEX ON _retention.hold (relation) WHERE released_at IS NULL;

-- Not dumped.
CREATE TABLE _retention.hold_binding (
	hold_id bigint PRIMARY KEY,
	fingerprint text NOT NULL
);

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
	rows_estimated bigint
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

-- What a table that was dropped unnoticed has left is not dumped.
SELECT pg_catalog.pg_extension_config_dump('_retention.policy',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.related',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.hold',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.override', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.run', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.pass', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.audit', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.entry_id', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.hold_id', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.pass_id', '');


CREATE FUNCTION _retention.guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'retention_guard';
CREATE FUNCTION _retention.skip_replicated() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'retention_skip_replicated';
-- Fingerprints hold OIDs, so a dump cannot carry them.  It carries their verdict instead: these
-- tables list every policy and hold, but only those are dumped whose names still mean what they did.

CREATE TABLE _retention.sound_policy (policy text PRIMARY KEY);
CREATE TABLE _retention.sound_hold (hold_id bigint PRIMARY KEY);

CREATE FUNCTION _retention.policy_is_sound(policy text) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_policy_is_sound';
CREATE FUNCTION _retention.hold_is_sound(hold_id bigint) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_hold_is_sound';

SELECT pg_catalog.pg_extension_config_dump('_retention.sound_policy', 'WHERE _retention.policy_is_sound(policy)');
SELECT pg_catalog.pg_extension_config_dump('_retention.sound_hold', 'WHERE _retention.hold_is_sound(hold_id)');
-- The options stand in the order of src/catalog/options.h.
CREATE FUNCTION retention_add_policy(
	relation regclass,
	partition_by text DEFAULT NULL,
	dataset_by text DEFAULT NULL,
	only_where text DEFAULT NULL,
	time_column text DEFAULT NULL,
	time_format text DEFAULT NULL,
	time_zone text DEFAULT NULL,
	by_arrival boolean DEFAULT NULL,
	expire_after retention_period DEFAULT NULL,
	max_total_rows bigint DEFAULT NULL,
	shrink_to bigint DEFAULT NULL,
	min_dataset_rows bigint DEFAULT NULL,
	export_only boolean DEFAULT NULL,
	keep_last integer DEFAULT NULL,
	keep_if text DEFAULT NULL,
	overrides_from text DEFAULT NULL,
	archive_set text DEFAULT NULL,
	move_to regclass DEFAULT NULL,
	leaves text DEFAULT NULL,
	stop_above_percent numeric DEFAULT NULL,
	mask_first boolean DEFAULT NULL,
	run_every retention_period DEFAULT NULL,
	manual boolean DEFAULT NULL,
	after_write boolean DEFAULT NULL,
	batch_rows integer DEFAULT NULL,
	rows_per_second integer DEFAULT NULL,
	workers integer DEFAULT NULL,
	artifact_type text DEFAULT NULL,
	name text DEFAULT NULL,
	paused boolean DEFAULT false,
	replace boolean DEFAULT false,
	search_path text DEFAULT NULL
) RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_policy IS 'declare how long a table''s data lives; returns the policy''s name';

CREATE FUNCTION retention_alter_policy(
	policy text,
	partition_by text DEFAULT NULL,
	dataset_by text DEFAULT NULL,
	only_where text DEFAULT NULL,
	time_column text DEFAULT NULL,
	time_format text DEFAULT NULL,
	time_zone text DEFAULT NULL,
	by_arrival boolean DEFAULT NULL,
	expire_after retention_period DEFAULT NULL,
	max_total_rows bigint DEFAULT NULL,
	shrink_to bigint DEFAULT NULL,
	min_dataset_rows bigint DEFAULT NULL,
	export_only boolean DEFAULT NULL,
	keep_last integer DEFAULT NULL,
	keep_if text DEFAULT NULL,
	overrides_from text DEFAULT NULL,
	archive_set text DEFAULT NULL,
	move_to regclass DEFAULT NULL,
	leaves text DEFAULT NULL,
	stop_above_percent numeric DEFAULT NULL,
	mask_first boolean DEFAULT NULL,
	run_every retention_period DEFAULT NULL,
	manual boolean DEFAULT NULL,
	after_write boolean DEFAULT NULL,
	batch_rows integer DEFAULT NULL,
	rows_per_second integer DEFAULT NULL,
	workers integer DEFAULT NULL,
	artifact_type text DEFAULT NULL,
	reset text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_alter_policy IS 'change the given options of a policy, and clear those listed in reset';

CREATE FUNCTION retention_remove_policy(policy text, if_exists boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_policy IS 'remove a policy; its audit stays';

CREATE FUNCTION retention_pause(policy text DEFAULT '*') RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_pause IS 'stop the passes of a policy, or of all that the caller may manage';

CREATE FUNCTION retention_resume(policy text DEFAULT '*') RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_resume IS 'let a paused or restored policy run again';

CREATE FUNCTION retention_set_override(policy text, dataset jsonb, keep_last integer DEFAULT NULL,
	expire_after retention_period DEFAULT NULL, forever boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_set_override IS 'give one dataset its own count or period, or keep it for ever';

CREATE FUNCTION retention_remove_override(policy text, dataset jsonb)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_override IS 'put a dataset back under its policy''s own values';

CREATE FUNCTION retention_add_related(policy text, relation regclass, join_on text DEFAULT NULL,
	only_where text DEFAULT NULL, via regclass DEFAULT NULL, move_to regclass DEFAULT NULL,
	discard boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_related IS 'have the rows of another table go with their parent rows';

CREATE FUNCTION retention_remove_related(policy text, relation regclass)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_related IS 'take a related table out of a policy';

CREATE FUNCTION retention_hold(relation regclass, reason text, condition text DEFAULT NULL,
	until timestamptz DEFAULT NULL)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_hold IS 'keep a table, or some of its rows, from every policy; returns the hold''s id';

CREATE FUNCTION retention_release(hold_id bigint) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_release IS 'end a hold';

CREATE FUNCTION _retention.on_alter() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_on_alter';
CREATE EVENT TRIGGER retention_on_alter ON ddl_command_end
	WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER TYPE')
	EXECUTE FUNCTION _retention.on_alter();
ALTER EVENT TRIGGER retention_on_alter ENABLE ALWAYS;

CREATE FUNCTION _retention.on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_on_drop';
CREATE EVENT TRIGGER retention_on_drop ON sql_drop EXECUTE FUNCTION _retention.on_drop();
ALTER EVENT TRIGGER retention_on_drop ENABLE ALWAYS;

CREATE FUNCTION retention_apply(policy text DEFAULT '*', dry_run boolean DEFAULT false,
	as_of timestamptz DEFAULT NULL, row_limit bigint DEFAULT NULL)
	RETURNS TABLE (policy text, relation text, action text, status text, partition_count bigint,
		row_count bigint, related_count bigint, skipped_count bigint, detail text)
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_apply IS 'apply policies now, in the caller''s transaction';

CREATE PROCEDURE retention_apply_batched(policy text DEFAULT '*', as_of timestamptz DEFAULT NULL,
	row_limit bigint DEFAULT NULL, time_limit interval DEFAULT NULL, due_only boolean DEFAULT false)
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE retention_apply_batched IS 'apply policies now, committing batch by batch';

CREATE FUNCTION retention_preview(policy text, as_of timestamptz DEFAULT NULL)
	RETURNS TABLE (dataset_key jsonb, partition_key jsonb, unit_time timestamptz, row_count bigint,
		verdict text, reason text)
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_preview IS 'what a pass would do with each unit, and why';

CREATE FUNCTION _retention.describe(policy text) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_describe';
CREATE FUNCTION _retention.definition(policy text) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_definition';

-- The policies that the caller may manage.
CREATE VIEW _retention.own_policy AS
	SELECT p.*, c.relowner AS table_owner
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');

CREATE VIEW retention_policies WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, pg_catalog.pg_get_userbyid(p.table_owner)::text COLLATE "default" AS owner,
		p.action, _retention.describe(p.name) AS description,
		p.paused OR p.owner <> p.table_owner OR b.policy IS NULL AS paused, p.created_at,
		p.partition_by, p.dataset_by, p.only_where, p.time_column, p.time_format, p.time_zone,
		p.by_arrival IS TRUE AS by_arrival, p.expire_after, p.max_total_rows, p.shrink_to,
		p.min_dataset_rows, p.export_only IS TRUE AS export_only, p.keep_last, p.keep_if,
		p.overrides_from, p.archive_set, p.move_to::regclass, p.leaves, p.stop_above_percent,
		p.mask_first IS TRUE AS mask_first, coalesce(p.run_every, '1 hour') AS run_every,
		p.manual IS TRUE AS manual, p.after_write IS TRUE AS after_write, p.batch_rows,
		p.rows_per_second, p.workers, p.artifact_type, _retention.definition(p.name) AS definition,
		p.ttl, p.keep_parent
	FROM _retention.own_policy p
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name;
COMMENT ON VIEW retention_policies IS 'the policies of the caller''s tables, with the SQL that recreates each';

-- History belongs to whoever owned the table at the time, and to whoever owns the policy's table now.
CREATE VIEW retention_audit WITH (security_barrier) AS
	SELECT CASE WHEN a.action NOT IN ('hold', 'release', 'policy') THEN a.pass_id END AS pass_id,
		a.at, a.policy, a.relation, a.action, a.reason, a.dataset_key, a.partition_key, a.target,
		a.row_count, a.run_by, a.detail
	FROM _retention.audit a
	WHERE pg_catalog.pg_has_role(a.owner, 'USAGE')
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = a.policy AND p.created_at <= a.at);
COMMENT ON VIEW retention_audit IS 'what each pass took, and each hold and change of policy';

CREATE VIEW retention_passes WITH (security_barrier) AS
	SELECT s.id AS pass_id, s.policy, s.started_at, s.finished_at, s.as_of,
		CASE WHEN s.status <> 'running' THEN s.status
			WHEN _retention.pass_is_alive(s.id) THEN 'running'
			ELSE 'interrupted' END AS status,
		s.partition_count, s.row_count, s.related_count, s.skipped_count, s.batch_count, s.detail
	FROM _retention.pass s
	WHERE pg_catalog.pg_has_role(s.owner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE')
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = s.policy AND p.created_at <= s.started_at);
COMMENT ON VIEW retention_passes IS 'each pass, with its outcome and its counts';

CREATE FUNCTION _retention.join_text(columns text[], parent_columns text[]) RETURNS text
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'retention_join_text';

CREATE VIEW retention_related WITH (security_barrier) AS
	SELECT r.policy, r.relation::regclass, _retention.join_text(r.columns, r.parent_columns) AS join_on,
		r.only_where, r.via::regclass, r.move_to::regclass, r.discard
	FROM _retention.related r
	JOIN _retention.own_policy p ON p.name = r.policy;
COMMENT ON VIEW retention_related IS 'the tables whose rows go with those of a policy';

CREATE VIEW retention_holds WITH (security_barrier) AS
	SELECT h.id AS hold_id, h.relation::regclass, h.reason, h.condition, h.until, h.placed_at, h.placed_by,
		coalesce(h.until > pg_catalog.clock_timestamp(), true) AS in_force
	FROM _retention.hold h
	JOIN pg_catalog.pg_class c ON c.oid = h.relation
	WHERE h.released_at IS NULL AND pg_catalog.pg_has_role(c.relowner, 'USAGE');
COMMENT ON VIEW retention_holds IS 'the holds on the caller''s tables that have not been released';


-- What retention_ingest remembers of a dataset beyond its runs.  Its row is also the lock by which
-- ingests take turns.
CREATE TABLE _retention.ingest (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	dataset_key jsonb NOT NULL,
	last_run bigint NOT NULL DEFAULT 0,
	audit_read_to bigint NOT NULL DEFAULT 0,	-- last_run covers what earlier passes removed
	marks jsonb NOT NULL DEFAULT '{}'			-- by column: its greatest value, as text
);
CREATE UNIQUE INDEX ON _retention.ingest (policy, _retention.key_digest(dataset_key, '{}'));

-- When a table TTL began to count for its table, and for each table below it.
CREATE TABLE _retention.clock (
	policy text,
	relation _retention.table_ref,
	started_at timestamptz NOT NULL,
	from_schema boolean NOT NULL DEFAULT false,	-- the policy was given, not asked for
	PRIMARY KEY (relation, policy)
);
CREATE INDEX ON _retention.clock (policy);

-- By name, since pg_upgrade refuses regnamespace.
CREATE TABLE _retention.schema_ttl (
	schema text PRIMARY KEY,
	ttl interval NOT NULL,
	set_at timestamptz NOT NULL
);

-- The time is part of the key, so that a restore cannot collide with a row of its own making.
CREATE TABLE _retention.creation (
	relation _retention.table_ref,
	created_at timestamptz,
	PRIMARY KEY (relation, created_at)
);

SELECT pg_catalog.pg_extension_config_dump('_retention.ingest', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.clock',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.schema_ttl',
	'WHERE schema IN (SELECT n.nspname FROM pg_catalog.pg_namespace n)');
SELECT pg_catalog.pg_extension_config_dump('_retention.creation',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');

CREATE FUNCTION retention_record_run(policy text, key jsonb, at timestamptz DEFAULT now())
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_record_run';
COMMENT ON FUNCTION retention_record_run IS 'make a run count as a partition, even if it has no rows';

CREATE FUNCTION retention_mark_exported(policy text, key jsonb)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_mark_exported';
COMMENT ON FUNCTION retention_mark_exported IS
	'let the next pass of an export_only policy remove this partition';

CREATE FUNCTION retention_ingest(
	policy text, source text, mode text DEFAULT 'append', incremental_column text DEFAULT NULL,
	dataset jsonb DEFAULT NULL)
	RETURNS TABLE (run_id bigint, row_count bigint)
	LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'retention_ingest';
COMMENT ON FUNCTION retention_ingest IS
	'store the rows of a query as a dataset''s next run: append, replace or incremental';

CREATE FUNCTION _retention.unseen_runs(policy text)
	RETURNS TABLE (dataset_key jsonb, partition_key jsonb)
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'retention_unseen_runs';

CREATE VIEW retention_runs WITH (security_barrier) AS
	SELECT p.name AS policy, nullif(r.dataset_key, '{}') AS dataset_key, r.partition_key, r.at,
		CASE WHEN r.partly_purged THEN 'partly purged'
			 WHEN p.export_only AND r.exported THEN 'exported'
			 WHEN p.export_only THEN 'marked for deletion'
			 ELSE 'recorded' END AS state
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	JOIN _retention.run r ON r.policy = p.name
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE')
	UNION ALL
	SELECT p.name, u.dataset_key, u.partition_key, NULL, 'marked for deletion'
	FROM _retention.policy p, _retention.unseen_runs(p.name) u
	WHERE p.export_only;
COMMENT ON VIEW retention_runs IS 'what policies know of partitions beyond their rows';

CREATE FUNCTION retention_drop_table_after(
	relation regclass, ttl retention_period DEFAULT 'P30D', keep_parent boolean DEFAULT false)
	RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'retention_drop_table_after';
COMMENT ON FUNCTION retention_drop_table_after IS
	'drop a table, or each of its leaves, when it reaches this age; returns the policy''s name';

CREATE FUNCTION retention_drop_new_tables_after(schema text, ttl retention_period DEFAULT 'P30D')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_drop_new_tables_after';
COMMENT ON FUNCTION retention_drop_new_tables_after IS
	'give a TTL to each table that is created in this schema from now on; NULL ends that';

CREATE FUNCTION _retention.expiry(policy text)
	RETURNS TABLE (relation regclass, started_at timestamptz, expires_at timestamptz)
	LANGUAGE c STABLE STRICT ROWS 3 AS 'MODULE_PATHNAME', 'retention_expiry';

CREATE VIEW retention_expiry WITH (security_barrier) AS
	SELECT p.name AS policy, e.relation, e.started_at, e.expires_at
	FROM _retention.policy p, _retention.expiry(p.name) e
	WHERE p.action = 'drop';
COMMENT ON VIEW retention_expiry IS
	'when table TTLs drop each table and leaf; expires_at is NULL for one that never expires';

CREATE VIEW retention_schema_ttls WITH (security_barrier) AS
	SELECT s.schema, s.ttl, s.set_at
	FROM _retention.schema_ttl s
	JOIN pg_catalog.pg_namespace n ON n.nspname = s.schema
	WHERE pg_catalog.has_schema_privilege(n.oid, 'USAGE, CREATE');
COMMENT ON VIEW retention_schema_ttls IS 'the schemas whose new tables get a TTL';

CREATE FUNCTION _retention.artifacts_on_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_artifacts_on_ddl';
CREATE EVENT TRIGGER retention_artifacts_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
				 'CREATE MATERIALIZED VIEW', 'IMPORT FOREIGN SCHEMA', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.artifacts_on_ddl();
ALTER EVENT TRIGGER retention_artifacts_on_ddl ENABLE ALWAYS;

CREATE FUNCTION _retention.artifacts_on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_artifacts_on_drop';
CREATE EVENT TRIGGER retention_artifacts_on_drop ON sql_drop
	EXECUTE FUNCTION _retention.artifacts_on_drop();
ALTER EVENT TRIGGER retention_artifacts_on_drop ENABLE ALWAYS;

CREATE FUNCTION _retention.total_bytes(relation regclass) RETURNS bigint
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_total_bytes';

CREATE VIEW retention_artifacts WITH (security_barrier) AS
	WITH rule AS NOT MATERIALIZED (
		SELECT p.relation, p.name, p.artifact_type, p.action, o.dataset_key, o.forever,
			p.export_only, p.max_total_rows, p.keep_if,
			p.overrides_from IS NOT NULL AS by_query,
			coalesce(o.keep_last, p.keep_last) AS keep_last,
			coalesce(o.expire_after, p.expire_after, p.ttl) AS period
		FROM _retention.policy p
		JOIN (SELECT name, NULL::jsonb, NULL::integer, NULL::interval, false FROM _retention.policy
			  UNION ALL
			  SELECT policy, dataset_key, keep_last, expire_after, forever FROM _retention.override
		) o (policy, dataset_key, keep_last, expire_after, forever) ON o.policy = p.name
	)
	SELECT c.oid::regclass AS relation,
		c.relname::text COLLATE "default" AS name,
		coalesce(r.artifact_type,
				 CASE c.relkind WHEN 'p' THEN 'partitioned table' WHEN 'm' THEN 'materialized view'
								WHEN 'f' THEN 'foreign table' ELSE 'table' END) AS type,
		pg_catalog.pg_get_userbyid(c.relowner)::text COLLATE "default" AS owner,
		born.created_at,
		r.name AS policy,
		r.dataset_key,
		CASE WHEN r.forever THEN NULL
			 WHEN r.export_only THEN 0
			 ELSE r.keep_last::bigint END AS min_keep_count,
		CASE WHEN r.forever THEN NULL
			 WHEN r.export_only THEN 1
			 ELSE pg_catalog.trim_scale(extract(epoch FROM r.period) / 86400) END AS expire_time_days,
		CASE WHEN r.forever THEN 'never'
			 WHEN r.export_only THEN 'export only'
			 ELSE coalesce(
				nullif(pg_catalog.concat_ws(', ',
					r.action || ' after ' || coalesce(_retention.period(r.period)::text,
						CASE WHEN r.by_query THEN 'each dataset''s period' END),
					r.action || ' above ' || r.max_total_rows::text || ' rows',
					'keep last ' || nullif(r.keep_last, 0)::text), ''),
				'keep if ' || r.keep_if,
				CASE r.action WHEN 'archive' THEN 'archive' ELSE 'never' END) END AS retention,
		_retention.total_bytes(c.oid) AS total_bytes
	FROM pg_catalog.pg_class c
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN rule r ON r.relation = c.oid
	LEFT JOIN (SELECT relation, min(created_at) AS created_at FROM _retention.creation GROUP BY 1)
		born ON born.relation = c.oid
	WHERE c.relkind IN ('r', 'p', 'm', 'f') AND c.relpersistence <> 't'
		AND n.nspname NOT IN ('pg_catalog', 'information_schema')
		AND (r.name IS NOT NULL OR NOT c.relispartition AND c.oid NOT IN (
			SELECT d.objid FROM pg_catalog.pg_depend d
			WHERE d.classid = 'pg_catalog.pg_class'::regclass
				AND d.refclassid = 'pg_catalog.pg_extension'::regclass AND d.deptype = 'e'))
		AND (pg_catalog.pg_has_role(c.relowner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE'));
COMMENT ON VIEW retention_artifacts IS
	'every table with its retention, or the lack of one: a row per policy and per override';
-- When a worker last heard of a write to the table of a policy with after_write.  Not dumped.
CREATE TABLE _retention.policy_write (
	policy text PRIMARY KEY,
	written_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- The same in every time zone.
CREATE FUNCTION _retention.after(start timestamptz, period interval) RETURNS timestamptz
	LANGUAGE sql IMMUTABLE PARALLEL SAFE
	RETURN (start AT TIME ZONE 'UTC' + period) AT TIME ZONE 'UTC';

-- When each policy is due, for the worker, due_only and the health view alike.  next_run is NULL
-- for a policy that only runs by name, or not at all.
--
-- A pass that was interrupted, or left work, is continued at once.  If that gets nowhere, or if it
-- failed, the wait doubles each time.  A trial by hand does not bring the first pass forward, since
-- the first period is the owner's time to look the policy over.
CREATE VIEW _retention.schedule AS
	SELECT p.name AS policy, p.relation, c.relowner AS owner, f.period, f.running, f.unfinished,
		CASE
			WHEN p.manual OR p.paused OR p.owner <> c.relowner OR b.policy IS NULL THEN NULL
			WHEN w.policy IS NULL THEN greatest(n.again, _retention.after(p.created_at, f.period))
			WHEN s.consecutive_failures > 0 OR w.written_at < s.last_started_at THEN n.again
			ELSE least(n.again, w.written_at)
		END AS next_run,
		-- A job that comes once a period must not miss the policy by a moment.
		CASE WHEN s.last_status = 'done' AND NOT f.unfinished
			THEN least(f.period / 20, '30 s') ELSE '0' END AS slack
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name
	LEFT JOIN _retention.policy_write w ON w.policy = p.name AND p.after_write,
	LATERAL (SELECT
		coalesce(p.run_every, '1 hour') AS period,
		coalesce(s.last_started_at > coalesce(s.last_finished_at, '-infinity'), false) AS unfinished,
		EXISTS (SELECT FROM _retention.pass r
				WHERE r.policy = p.name AND r.status = 'running' AND _retention.pass_is_alive(r.id))
			AS running) f,
	LATERAL (SELECT CASE
		WHEN f.unfinished OR s.last_status IN ('more', 'interrupted') THEN
			_retention.after(greatest(s.last_started_at, s.last_finished_at),
				least(f.period, interval '1 s' * (2 ^ least(s.consecutive_stalls, 12) - 1)))
		WHEN s.last_status = 'failed' THEN
			_retention.after(s.last_finished_at,
				least(least(f.period, '10 s') * 2 ^ least(s.consecutive_failures - 1, 12),
					  f.period * 32, '1 hour'))
		ELSE _retention.after(s.last_started_at, f.period)
	END AS again) n;

-- The trigger function of the option after_write.  Users' dumps name it.
CREATE FUNCTION _retention.after_write() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_after_write';

CREATE FUNCTION _retention.after_write_on_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_after_write_on_ddl';
CREATE EVENT TRIGGER retention_after_write_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'ALTER TABLE',
				 'ALTER FOREIGN TABLE')
	EXECUTE FUNCTION _retention.after_write_on_ddl();
ALTER EVENT TRIGGER retention_after_write_on_ddl ENABLE ALWAYS;

-- Why the policy no longer fits its table, or NULL.  It reads no rows, and waits for no lock.
CREATE FUNCTION _retention.policy_fault(policy text) RETURNS text
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'retention_policy_fault';

CREATE FUNCTION _retention.worker_status(OUT seen_at timestamptz, OUT problem text)
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'retention_worker_status';

CREATE INDEX ON _retention.run (policy) WHERE partly_purged;

-- What passes have left on record of each policy's trouble, worst first.
CREATE VIEW _retention.pass_trouble AS
	SELECT p.name AS policy, nullif(pg_catalog.concat_ws('; ',
		CASE
			WHEN s.last_status IN ('failed', 'stopped') THEN s.last_detail
			WHEN d.unfinished AND NOT d.running THEN 'the last pass was interrupted'
			WHEN s.last_status = 'more' THEN
				pg_catalog.concat_ws(': ', 'the last pass left work for later', s.last_detail)
			WHEN s.skipped_count > 0 OR p.action = 'drop' THEN s.last_detail
		END,
		(SELECT pg_catalog.format('%s partly purged; see retention_runs',
				pg_catalog.concat(pg_catalog.count(*),
				CASE WHEN p.partition_by IS NULL THEN ' row' ELSE ' partition' END,
				CASE pg_catalog.count(*) WHEN 1 THEN ' is' ELSE 's are' END))
		 FROM _retention.run r
		 WHERE r.policy = p.name AND r.partly_purged AND (r.verdict_reason IS NULL OR NOT d.running)
		 HAVING pg_catalog.count(*) > 0)), '') AS problem
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name;

CREATE VIEW retention_health WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, v.state,
		CASE v.state
			WHEN 'restored' THEN 'the policy was restored from a dump, and waits for retention_resume()'
			WHEN 'paused' THEN CASE WHEN p.owner <> d.owner
				THEN 'the table has a new owner, and the policy waits for retention_resume()'
				ELSE 'the policy is paused, and waits for retention_resume()' END
			WHEN 'broken' THEN f.fault
			ELSE nullif(pg_catalog.concat_ws('; ',
				CASE WHEN v.state = 'behind' THEN 'no pass has completed in three periods' END,
				t.problem,
				CASE
					WHEN d.running THEN CASE WHEN v.state = 'behind' THEN 'a pass is ' || m.phase END
					-- Without the worker, a due policy may just be waiting for its job.
					WHEN d.next_run < pg_catalog.clock_timestamp()
						AND (v.state = 'behind' OR w.seen_at IS NOT NULL) THEN w.problem
				END), '')
		END AS problem,
		s.last_success, d.next_run,
		coalesce(s.skipped_count, 0) AS skipped_count,
		CASE WHEN s.last_finished_at IS NOT NULL THEN
			greatest(EXTRACT(epoch FROM pg_catalog.clock_timestamp()) - EXTRACT(epoch FROM
				CASE WHEN pg_catalog.isfinite(s.overdue_since) THEN s.overdue_since END), 0)::bigint
		END AS overdue_seconds,
		coalesce(s.consecutive_failures, 0) AS consecutive_failures,
		(coalesce(s.rows_total, 0) + coalesce(m.row_count, 0))::bigint AS rows_total,
		w.seen_at AS worker_seen_at
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	JOIN _retention.pass_trouble t ON t.policy = p.name
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name,
	_retention.worker_status() w,
	LATERAL (SELECT pg_catalog.sum(r.row_count) AS row_count,
				pg_catalog.max(r.phase) FILTER (WHERE _retention.pass_is_alive(r.id)) AS phase
			 FROM _retention.pass r
			 WHERE r.policy = p.name AND r.status = 'running' AND r.started_at >= p.created_at) m,
	LATERAL (SELECT _retention.policy_fault(p.name) AS fault OFFSET 0) f,
	LATERAL (SELECT CASE
		WHEN b.policy IS NULL THEN 'restored'
		WHEN p.paused OR p.owner <> d.owner THEN 'paused'
		WHEN f.fault IS NOT NULL THEN 'broken'
		WHEN s.consecutive_failures > 0 THEN 'failing'
		WHEN s.last_status = 'stopped' THEN 'stopped'
		WHEN p.manual IS NOT TRUE AND pg_catalog.clock_timestamp() >
			_retention.after(coalesce(s.last_success, p.created_at), d.period * 3) THEN 'behind'
		WHEN s.last_finished_at IS NULL THEN 'never run'
		ELSE 'ok'
	END AS state) v
	WHERE pg_catalog.pg_has_role(d.owner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW retention_health IS 'whether each policy is doing its job, and if not, why';

CREATE VIEW retention_progress WITH (security_barrier) AS
	SELECT r.pid, r.policy, r.phase, r.row_count AS rows_done, r.rows_estimated
	FROM _retention.pass r
	WHERE r.status = 'running' AND _retention.pass_is_alive(r.id)
		AND NOT pg_catalog.pg_is_in_recovery()
		AND (pg_catalog.pg_has_role(r.owner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE'));
COMMENT ON VIEW retention_progress IS 'the batched passes that are running now';

CREATE FUNCTION retention_check(policy text DEFAULT '*')
	RETURNS TABLE (policy text, severity text, problem text, fix text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_check';
COMMENT ON FUNCTION retention_check IS 'find what will slow or stop a policy, each with SQL that fixes it';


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

SELECT pg_catalog.pg_extension_config_dump('_retention.overlap',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.overlap_source',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.received_mask',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.query_node',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.mask',
	'WHERE relation::pg_catalog.oid IN (SELECT c.oid FROM pg_catalog.pg_class c)');
SELECT pg_catalog.pg_extension_config_dump('_retention.route', '');
SELECT pg_catalog.pg_extension_config_dump('_retention.mask_generation', '');

CREATE FUNCTION retention_create_overlap(name text, member_column text, sources regclass[])
	RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'retention_create_overlap';
COMMENT ON FUNCTION retention_create_overlap IS
	'create a view that serves each member from the best source that has it and has not masked it';

CREATE PROCEDURE retention_refresh_overlap(overlap regclass, wait interval DEFAULT '30 s')
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_refresh_overlap';
COMMENT ON PROCEDURE retention_refresh_overlap IS
	'look again at which source of an overlap view has which member';

CREATE FUNCTION retention_add_query_node(
	relation regclass, member_column text, server text, source text, wait interval DEFAULT '30 s')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_add_query_node';
COMMENT ON FUNCTION retention_add_query_node IS
	'register a server whose overlap views read this table, and give it the current masks';

CREATE FUNCTION retention_remove_query_node(relation regclass, server text)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_remove_query_node';
COMMENT ON FUNCTION retention_remove_query_node IS 'stop sending this table''s masks to a server';

CREATE PROCEDURE retention_mask(
	relation regclass, member_column text, members text[], retries integer DEFAULT 3,
	wait interval DEFAULT '30 s', require_copy boolean DEFAULT false,
	INOUT success boolean DEFAULT NULL, INOUT succeeded text[] DEFAULT NULL,
	INOUT failed jsonb DEFAULT NULL)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_mask';
COMMENT ON PROCEDURE retention_mask IS
	'make every query node stop reading these members from this table';

CREATE PROCEDURE retention_unmask(
	relation regclass, member_column text, members text[], retries integer DEFAULT 3,
	wait interval DEFAULT '30 s',
	INOUT success boolean DEFAULT NULL, INOUT succeeded text[] DEFAULT NULL,
	INOUT failed jsonb DEFAULT NULL, force boolean DEFAULT false)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_unmask';
COMMENT ON PROCEDURE retention_unmask IS 'let query nodes read these members from this table again';

-- What a data node calls on a query node.
CREATE PROCEDURE _retention.receive_request(
	source text, member_column text, kind text, members text[], generation bigint, wait_ms integer)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_receive_request';

-- What overlap views call.  Users' dumps name these.
CREATE FUNCTION _retention.listed_members(overlap uuid, source integer, type anyelement)
	RETURNS anyarray
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_listed_members';
CREATE FUNCTION _retention.lists_null(overlap uuid, source integer) RETURNS boolean
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_lists_null';

CREATE VIEW retention_routes WITH (security_barrier) AS
	SELECT o.relation::regclass AS overlap, first.member_column, r.member, s.relation::regclass AS source
	FROM _retention.route r
	JOIN _retention.overlap o ON o.id = r.overlap
	JOIN pg_catalog.pg_class c ON c.oid = o.relation
	JOIN _retention.overlap_source first ON first.overlap = o.id AND first.position = 1
	LEFT JOIN _retention.overlap_source s ON s.overlap = o.id AND s.position = r.source
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');
COMMENT ON VIEW retention_routes IS
	'the members that an overlap view does not take from its first source; source is NULL if hidden';

CREATE VIEW retention_masks WITH (security_barrier) AS
	SELECT m.*
	FROM (SELECT relation::regclass, member_column, member, state, policy, masked_at FROM _retention.mask
		  UNION ALL
		  SELECT relation::regclass, member_column, member, 'received', NULL, masked_at
		  FROM _retention.received_mask
		  WHERE (relation, member_column) NOT IN (SELECT relation, member_column FROM _retention.mask)
	) m
	JOIN pg_catalog.pg_class c ON c.oid = m.relation
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');
COMMENT ON VIEW retention_masks IS
	'the masked members of this database''s tables, and the masks that data nodes have sent to it';

CREATE VIEW retention_query_nodes WITH (security_barrier) AS
	SELECT n.relation::regclass, n.member_column, n.server, n.source
	FROM _retention.query_node n
	JOIN pg_catalog.pg_class c ON c.oid = n.relation
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');
COMMENT ON VIEW retention_query_nodes IS 'the servers to which a table''s masks are sent';

CREATE FUNCTION _retention.overlap_on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_overlap_on_drop';
CREATE EVENT TRIGGER retention_overlap_on_drop ON sql_drop
	EXECUTE FUNCTION _retention.overlap_on_drop();
ALTER EVENT TRIGGER retention_overlap_on_drop ENABLE ALWAYS;

CREATE FUNCTION _retention.overlap_on_alter() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_overlap_on_alter';
CREATE EVENT TRIGGER retention_overlap_on_alter ON ddl_command_end
	WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW')
	EXECUTE FUNCTION _retention.overlap_on_alter();
ALTER EVENT TRIGGER retention_overlap_on_alter ENABLE ALWAYS;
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

-- No REVOKE binds pg_write_all_data, whose members could otherwise run code as any table's owner.
-- And a publication FOR ALL TABLES would hand its subscriber policies that are at work at once.
DO $$
DECLARE
	private regclass;
BEGIN
	FOR private IN SELECT oid FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r'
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
