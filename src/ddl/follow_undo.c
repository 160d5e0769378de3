/*
 * Telling the undo store of renamed tables and labels.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"

#include "ddl/follow_undo.h"
#include "metadata/private.h"
#include "metadata/undo_follow.h"

/* The OIDs of the objects in this catalog that the statement has altered. */
static List *
altered_in(const char *catalog)
{
	return rows_oids(catalog_query("SELECT objid FROM pg_event_trigger_ddl_commands() "
								   "WHERE classid = $1::regclass",
								   "t", catalog),
					 0);
}

static List *
tables_of_altered_schema(void)
{
	return rows_oids(catalog_query("SELECT oid FROM pg_class WHERE relnamespace = ANY ($1) AND "
								   "relkind IN ('r', 'p')",
								   "O", altered_in("pg_namespace")),
					 0);
}

/* An unqualified table was in some schema on the path that has no table of its name now. */
static void
follow_new_schema(const RangeVar *table)
{
	List *moved = altered_in("pg_class");
	ListCell *cell;

	if (table->schemaname != NULL)
	{
		undo_note_former_name(moved, table->schemaname, NULL);
		return;
	}
	foreach(cell, fetch_search_path(false))
	{
		if (!OidIsValid(get_relname_relid(table->relname, lfirst_oid(cell))))
			undo_note_former_name(moved, get_namespace_name(lfirst_oid(cell)), NULL);
	}
}

/* Call it at the end of an ALTER statement. */
void
undo_follow_alter(Node *statement)
{
	const RenameStmt *rename = (RenameStmt *) statement;
	const AlterObjectSchemaStmt *move = (AlterObjectSchemaStmt *) statement;
	const AlterEnumStmt *label = (AlterEnumStmt *) statement;

	if (IsA(statement, RenameStmt) && rename->renameType == OBJECT_TABLE)
		undo_note_former_name(altered_in("pg_class"), NULL, rename->relation->relname);
	else if (IsA(statement, RenameStmt) && rename->renameType == OBJECT_SCHEMA)
		undo_note_former_name(tables_of_altered_schema(), rename->subname, NULL);
	else if (IsA(statement, AlterObjectSchemaStmt) && move->objectType == OBJECT_TABLE)
		follow_new_schema(move->relation);
	else if (IsA(statement, AlterEnumStmt) && label->oldVal != NULL)
		undo_rename_label(linitial_oid(altered_in("pg_type")), label->oldVal, label->newVal);
}
