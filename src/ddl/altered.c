/*
 * Following ALTER.  A policy refuses no DDL.
 *
 * Only what cannot be seen later is handled here: old names, and an owner who may hand the table
 * back.  Everything else shows when a pass binds the policy.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "base/column.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "ddl/follow_undo.h"
#include "metadata/audit.h"
#include "metadata/event_trigger.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/standing.h"
#include "metadata/undo_follow.h"

PG_FUNCTION_INFO_V1(retention_on_alter);

/* Stored options have each column as column_spelling() gives it, so comparing text is enough. */
static void
rename_in_options(const char *name, const char *from, const char *to)
{
	Policy *policy;

	lock_policy_name(name);
	policy = policy_find(name);
	for (OptionId id = 0; policy != NULL && id < OPTION_COUNT; id++)
	{
		char *typed = (options[id].flags & (OPTION_COLUMNS | OPTION_SQL)) != 0
						  ? policy_text(policy, id)
						  : NULL;
		List *items;
		ListCell *cell;

		if (typed == NULL)
			continue;
		items = (options[id].flags & OPTION_COLUMNS) != 0 ? list_split(typed, ',', options[id].name)
														  : list_make1(typed);
		foreach(cell, items)
		{
			if (strcmp(lfirst(cell), column_spelling(from)) == 0)
				lfirst(cell) = column_spelling(to);
		}
		policy_set_text(policy, id, strings_join(items, ", "));
	}
	if (policy != NULL)
		policy_save(policy);
}

#define RENAMED_KEY(key)                                                                           \
	"CASE WHEN " key " ? $2 THEN " key " - $2 || jsonb_build_object($3, " key " -> $2) ELSE " key  \
	" END"

static void
rename_column(Oid relid, const char *from, const char *to)
{
	List *family = relation_family(relid);
	Rows *policies = catalog_query(
		"SELECT name FROM _retention.policy WHERE relation = ANY ($1) ORDER BY 1", "O", family);

	for (int i = 0; i < policies->count; i++)
	{
		char *name = rows_text(policies, i, 0);

		rename_in_options(name, from, to);
		/* clang-format off */
		catalog_query("WITH o AS (UPDATE _retention.override SET dataset_key = " RENAMED_KEY("dataset_key")
					  " WHERE policy = $1 AND dataset_key ? $2), "
					  "i AS (UPDATE _retention.ingest SET dataset_key = " RENAMED_KEY("dataset_key")
					  ", marks = " RENAMED_KEY("marks") " WHERE policy = $1) "
					  "UPDATE _retention.run SET dataset_key = " RENAMED_KEY("dataset_key")
					  ", partition_key = " RENAMED_KEY("partition_key")
					  " WHERE policy = $1 AND dataset_key || partition_key ? $2",
					  "ttt", name, from, to);
		/* clang-format on */
	}
	undo_rename_column(family, from, to);
	catalog_query(
		"UPDATE _retention.related SET columns = array_replace(columns, $2, $3), "
		"only_where = CASE only_where WHEN $4 THEN $5 ELSE only_where END WHERE relation = ANY ($1)",
		"Otttt", family, from, to, column_spelling(from), column_spelling(to));
	catalog_query(
		"UPDATE _retention.related r SET parent_columns = array_replace(parent_columns, $2, $3) "
		"FROM _retention.policy p WHERE p.name = r.policy AND coalesce(r.via, p.relation) = ANY ($1)",
		"Ott", family, from, to);
}

/* The table, or for a composite type, the tables that are made of it. */
static List *
tables_named_by(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return list_make1_oid(relid);
	return rows_oids(
		catalog_query("SELECT oid FROM pg_class WHERE reloftype = $1", "o", get_rel_type_id(relid)),
		0);
}

/* The pause is stored, so that handing the table back does not resume its policies. */
static void
pause_for_new_owner(Oid relid)
{
	ListCell *cell;

	foreach(cell, policy_names_of_table(relid))
	{
		Policy *policy;

		lock_policy_name(lfirst(cell));
		policy = policy_find(lfirst(cell));
		if (policy == NULL || policy->paused || policy->owner == relation_owner(relid))
			continue;
		policy->paused = true;
		policy_save(policy);
		standing_set_paused_with_all(policy->name, true);
		audit_policy_change(policy, "paused", "the table has a new owner");
		ereport(NOTICE,
				errmsg("retention policy \"%s\" is paused, because its table has a new owner",
					   policy->name),
				errhint("The new owner resumes it with retention_resume()."));
	}
}

static void
follow_alter(Node *statement)
{
	RenameStmt *rename;
	AlterTableStmt *alter;
	bool new_owner = false;
	Oid relid;
	ListCell *cell;

	rename = IsA(statement, RenameStmt) ? (RenameStmt *) statement : NULL;
	alter = IsA(statement, AlterTableStmt) ? (AlterTableStmt *) statement : NULL;
	foreach(cell, alter != NULL ? alter->cmds : NIL)
		new_owner |= lfirst_node(AlterTableCmd, cell)->subtype == AT_ChangeOwner;
	undo_follow_alter(statement);
	if (!new_owner && (rename == NULL || (rename->renameType != OBJECT_COLUMN &&
										  rename->renameType != OBJECT_ATTRIBUTE)))
		return;
	relid = RangeVarGetRelid(rename != NULL ? rename->relation : alter->relation, NoLock, true);
	if (!OidIsValid(relid) || get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		return;
	if (rename == NULL)
		pause_for_new_owner(relid);
	else if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		undo_rename_column(list_make1_oid(relid), rename->subname, rename->newname);
	foreach(cell, rename != NULL ? tables_named_by(relid) : NIL)
		rename_column(lfirst_oid(cell), rename->subname, rename->newname);
}

Datum
retention_on_alter(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_alter);
}
