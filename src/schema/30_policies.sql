-- The options are those of src/metadata/option_list.h.  Arguments are read by name, and a new one comes last.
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
	stop_above_percent double precision DEFAULT NULL,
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
	search_path text DEFAULT NULL,
	on_purge text DEFAULT NULL,
	undo_for retention_period DEFAULT NULL,
	expire_if text DEFAULT NULL,
	run_between text DEFAULT NULL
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
	stop_above_percent double precision DEFAULT NULL,
	mask_first boolean DEFAULT NULL,
	run_every retention_period DEFAULT NULL,
	manual boolean DEFAULT NULL,
	after_write boolean DEFAULT NULL,
	batch_rows integer DEFAULT NULL,
	rows_per_second integer DEFAULT NULL,
	workers integer DEFAULT NULL,
	artifact_type text DEFAULT NULL,
	reset text DEFAULT NULL,
	on_purge text DEFAULT NULL,
	undo_for retention_period DEFAULT NULL,
	expire_if text DEFAULT NULL,
	run_between text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_alter_policy IS 'change the given options of a policy, and clear those listed in reset';

CREATE FUNCTION retention_remove_policy(policy text, if_exists boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_policy IS 'remove a policy; its audit stays';

CREATE FUNCTION retention_pause(policy text DEFAULT '*') RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_pause IS 'stop the passes of a policy, or of all that the caller may manage';

CREATE FUNCTION retention_resume(policy text DEFAULT '*') RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_resume IS 'let a paused or restored policy run again';

CREATE FUNCTION retention_use_as_template(policy text, schemas text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_use_as_template IS 'give each schema that matches a pattern its own copy of a policy';

CREATE FUNCTION retention_set_override(policy text, dataset jsonb, keep_last integer DEFAULT NULL,
	expire_after retention_period DEFAULT NULL, forever boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_set_override IS 'give one dataset its own count or period, or keep it for ever';

CREATE FUNCTION retention_remove_override(policy text, dataset jsonb)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_override IS 'put a dataset back under its policy''s own values';

CREATE FUNCTION retention_add_related(policy text, relation regclass, join_on text DEFAULT NULL,
	only_where text DEFAULT NULL, via regclass DEFAULT NULL, move_to regclass DEFAULT NULL,
	discard boolean DEFAULT false, on_purge text DEFAULT NULL, replace boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_related IS 'have the rows of another table go with their parent rows';

CREATE FUNCTION retention_remove_related(policy text, relation regclass, via regclass DEFAULT NULL,
	join_on text DEFAULT NULL, if_exists boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_related IS 'take a related table, or some of its links, out of a policy';

CREATE FUNCTION retention_hold(relation regclass, reason text, condition text DEFAULT NULL,
	until timestamptz DEFAULT NULL, cascade boolean DEFAULT false, enforce boolean DEFAULT false)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_hold IS 'keep a table, or some of its rows, from every policy; returns the hold''s id';

CREATE FUNCTION retention_release(hold_id bigint) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_release IS 'end a hold';

CREATE FUNCTION _retention.on_alter() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_on_alter';
CREATE EVENT TRIGGER retention_on_alter ON ddl_command_end
	WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER TYPE',
				 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.on_alter();
ALTER EVENT TRIGGER retention_on_alter ENABLE ALWAYS;

CREATE FUNCTION _retention.on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_on_drop';
CREATE EVENT TRIGGER retention_on_drop ON sql_drop EXECUTE FUNCTION _retention.on_drop();
ALTER EVENT TRIGGER retention_on_drop ENABLE ALWAYS;
CREATE EVENT TRIGGER retention_before_drop ON ddl_command_start WHEN TAG IN ('DROP TABLE', 'DROP FOREIGN TABLE')
	EXECUTE FUNCTION _retention.on_drop();
ALTER EVENT TRIGGER retention_before_drop ENABLE ALWAYS;

