/*
 * Following tables as they are created, renamed, moved, attached, detached and dropped: their
 * creation times and names, the clocks of TTLs, and the TTLs that schemas give.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "tcop/deparse_utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "api/ttl.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "ddl/follow_holds.h"
#include "ddl/renamed.h"
#include "metadata/audit.h"
#include "metadata/clock.h"
#include "metadata/event_trigger.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/references.h"

PG_FUNCTION_INFO_V1(retention_artifacts_on_ddl);
PG_FUNCTION_INFO_V1(retention_artifacts_on_drop);

/* Are its rows part of a table that no scratch schema has given a TTL? */
static bool
inherits_from_lasting(Oid relid)
{
	ListCell *cell;

	foreach(cell, relation_ancestors(relid))
	{
		if (ttl_name_of_table(lfirst_oid(cell), true) == NULL)
			return true;
	}
	return false;
}

/* A leaf lives by its parent's TTL, or not by any: its rows are the parent's. */
static void
table_created(Oid relid)
{
	Interval *ttl;

	catalog_query("INSERT INTO _retention.creation VALUES ($1, clock_timestamp())", "o", relid);
	if (get_rel_relispartition(relid))
		clocks_restart(relation_ancestors(relid), list_make1_oid(relid));
	else if (get_rel_relkind(relid) != RELKIND_MATVIEW && !inherits_from_lasting(relid) &&
			 (ttl = schema_ttl_find(get_namespace_name(get_rel_namespace(relid)))) != NULL)
		(void) ttl_set(relid, ttl, false, true);
}

/* A table that is being restored brings its times and its policies with it. */
static void
tables_created(void)
{
	List *relids = rows_oids(
		catalog_query(
			"SELECT c.oid FROM pg_class c "
			"WHERE c.oid = ANY (ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands() "
			"WHERE classid = 'pg_class'::regclass AND command_tag !~ '^(ALTER|COMMENT)')) AND "
			"c.relkind IN ('r', 'p', 'f', 'm') AND c.relpersistence <> 't'",
			""),
		0);
	ListCell *cell;

	foreach(cell, relids)
	{
		if (event_is_restoring())
			references_adopt(lfirst_oid(cell));
		else
			table_created(lfirst_oid(cell));
	}
}

/* A table that was prepared in a scratch schema and is now put to use is no longer scratch. */
static void
end_ttl_from_schema(Oid relid, const char *event)
{
	char *name = ttl_name_of_table(relid, true);
	Policy *policy;

	if (name == NULL)
		return;
	lock_policy_name(name);
	policy = policy_find(name);
	if (policy == NULL)
		return;
	audit_policy_change(policy, "removed", psprintf("its table was %s", event));
	policy_delete(name);
	ereport(NOTICE,
			errmsg("policy \"%s\" is removed, since %s was %s", name, sql_relation(relid), event));
}

/* SET SCHEMA may also name the schema that the table is in. */
static void
table_moved(void)
{
	Rows *rows = catalog_query(
		"SELECT objid, command FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass",
		"");

	for (int i = 0; i < rows->count; i++)
	{
		Oid relid = rows_oid(rows, i, 0);
		const CollectedCommand *command =
			(CollectedCommand *) DatumGetPointer(rows_datum(rows, i, 1, &(bool){false}));
		Oid old_schema =
			command->type == SCT_Simple ? command->d.simple.secondaryObject.objectId : InvalidOid;

		if (!OidIsValid(old_schema) || old_schema == get_rel_namespace(relid))
			continue;
		end_ttl_from_schema(relid, "moved to another schema");
		renamed_table(relid, get_namespace_name(old_schema), get_rel_name(relid));
	}
}

static void
follow_rename(const RenameStmt *rename)
{
	if (rename->renameType == OBJECT_SCHEMA)
	{
		schema_ttl_rename(rename->subname, rename->newname);
		renamed_schema(get_namespace_oid(rename->newname, false), rename->subname);
	}
	else if (rename->renameType == OBJECT_TABLE || rename->renameType == OBJECT_FOREIGN_TABLE)
	{
		Rows *rows =
			catalog_query("SELECT objid, schema_name FROM pg_event_trigger_ddl_commands() "
						  "WHERE classid = 'pg_class'::regclass AND schema_name <> 'pg_temp'",
						  "");

		if (rows->count > 0)
			renamed_table(rows_oid(rows, 0, 0), rows_text(rows, 0, 1), rename->relation->relname);
	}
}

static void
follow_inherit(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, event_is_restoring() ? NIL : statement->cmds)
	{
		Oid relid = lfirst_node(AlterTableCmd, cell)->subtype == AT_AddInherit
						? RangeVarGetRelid(statement->relation, NoLock, true)
						: InvalidOid;

		if (OidIsValid(relid) && inherits_from_lasting(relid))
			end_ttl_from_schema(relid, "made a child of another table");
	}
}

static void
table_altered(const AlterTableStmt *statement)
{
	const AlterTableCmd *command = linitial(statement->cmds);
	Oid parent;
	Oid partition;
	List *parents;

	/* These stand alone in their statement. */
	if (command->subtype != AT_AttachPartition && command->subtype != AT_DetachPartition &&
		command->subtype != AT_DetachPartitionFinalize)
		return;
	parent = RangeVarGetRelid(statement->relation, NoLock, true);
	partition = RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true);
	if (!OidIsValid(partition) || get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE ||
		get_rel_persistence(parent) == RELPERSISTENCE_TEMP)
		return;
	parents = lcons_oid(parent, relation_ancestors(parent));
	if (command->subtype != AT_AttachPartition)
		clocks_stop(parents, relation_family(partition));
	else if (!event_is_restoring())
	{
		clocks_restart(parents, relation_family(partition));
		end_ttl_from_schema(partition, "attached as a partition");
	}
}

static void
follow_ddl(Node *statement)
{
	if (!creating_extension && !event_is_restoring())
		holds_follow_ddl(statement);
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			follow_inherit((AlterTableStmt *) statement);
			table_altered((AlterTableStmt *) statement);
			break;
		case T_AlterObjectSchemaStmt:
			table_moved();
			break;
		case T_RenameStmt:
			follow_rename((RenameStmt *) statement);
			break;
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_CreateForeignTableStmt:
		case T_CreateSchemaStmt:
		case T_ImportForeignSchemaStmt:
		case T_SelectStmt:
			if (!creating_extension)
				tables_created();
			break;
		default:
			break;
	}
}

Datum
retention_artifacts_on_ddl(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_ddl);
}

static void
follow_drop(Node *statement)
{
	catalog_query(
		"WITH dropped AS (SELECT * FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary), "
		"tables (ids) AS (SELECT ARRAY(SELECT objid FROM dropped "
		"WHERE classid = 'pg_class'::regclass AND objsubid = 0)), "
		"clocks AS (DELETE FROM _retention.clock WHERE relation = ANY ((TABLE tables)::oid[])), "
		"times AS (DELETE FROM _retention.creation WHERE relation = ANY ((TABLE tables)::oid[])) "
		"DELETE FROM _retention.schema_ttl WHERE schema IN "
		"(SELECT object_name FROM dropped WHERE classid = 'pg_namespace'::regclass)",
		"");
}

Datum
retention_artifacts_on_drop(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_drop);
}
