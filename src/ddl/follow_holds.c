/*
 * Keeping holds with their rows when tables are swapped, detached or dropped.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "ddl/follow_holds.h"
#include "metadata/audit.h"
#include "metadata/event_trigger.h"
#include "metadata/private.h"
#include "plan/holds.h"
#include "plan/swap.h"

typedef struct Carrying
{
	const Hold *from;
	Hold *to;
} Carrying;

static void
bind_carried(void *arg)
{
	const Carrying *carrying = arg;
	TimestampTz now = GetCurrentTimestamp();

	if (hold_is_unchanged(carrying->from, hold_bind_condition(carrying->from, now)))
		carrying->to->fingerprint = hold_bind_condition(carrying->to, now)->fingerprint;
}

/*
 * A copy of the hold for another table.  Unless the condition works on both, the copy covers all
 * rows.
 */
static Hold *
carried_to(const Hold *hold, Oid relid)
{
	Hold *carried = palloc(sizeof(Hold));

	*carried = *hold;
	carried->relid = relid;
	carried->fingerprint = hold->condition != NULL ? FINGERPRINT_UNFIT : "";
	if (hold->condition != NULL)
		(void) attempt(bind_carried, &(Carrying){hold, carried});
	return carried;
}

static void
audit_carried(const Hold *hold, const char *why)
{
	audit_event(NULL, sql_relation(hold->relid), relation_owner(hold->relid), "hold", hold->reason,
				psprintf("hold " INT64_FORMAT " on %s, since %s", hold->id,
						 hold->condition != NULL ? psprintf("rows where %s", hold->condition)
												 : "the whole table",
						 why));
}

static void
place(Hold *hold, const char *why)
{
	hold->id = hold_insert(hold);
	hold_approve(hold);
	audit_carried(hold, why);
}

/*
 * "relid" has been detached from "parent": copy to it the holds of that table and its ancestors.
 * An enforced hold needs no copy, since it allows the detach only if there are no held rows.  The
 * exception is a concurrent detach, during which writers can add some.
 */
static void
take_along(Oid parent, Oid relid, bool concurrent)
{
	ListCell *cell;

	foreach(cell, holds_of(parent))
	{
		const Hold *hold = lfirst(cell);
		Hold *own;

		if (hold->implied || (hold->enforce && !concurrent) ||
			!relation_is_within(parent, hold->relid))
			continue;
		own = carried_to(hold, relid);
		if (hold_find_same(own) != 0)
			continue;
		place(own, psprintf("it was detached from %s", sql_relation(parent)));
		ereport(WARNING,
				errmsg("%s was under hold " INT64_FORMAT
					   ", and takes it along as hold " INT64_FORMAT,
					   sql_relation(relid), hold->id, own->id),
				errhint("Each is released by itself, with retention_release()."));
	}
}

static void
follow_detach(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		Oid parent;
		Oid child;

		if (event_detaches(statement, command, &parent, &child))
			take_along(parent, child,
					   command->subtype == AT_DetachPartitionFinalize ||
						   (command->subtype == AT_DetachPartition &&
							castNode(PartitionCmd, command->def)->concurrent));
	}
}

/*
 * "relid" has taken the name of the hold's table: make the hold cover both.  The id that users have
 * noted goes to the new table, which is the one in use, and the old table gets a new id.  If
 * neither owner is a member of the other, the new owner must not learn the hold's terms, so the new
 * table gets a hold without a condition.
 */
static void
bind_successor(Hold *hold, Oid relid)
{
	Oid old_owner = relation_owner(hold->relid);
	Oid new_owner = relation_owner(relid);
	bool shared =
		has_privs_of_role(old_owner, new_owner) || has_privs_of_role(new_owner, old_owner);
	char *why =
		psprintf("%s has taken the name of %s", sql_relation(relid), sql_relation(hold->relid));
	Hold *carried = carried_to(hold, relid);

	if (!shared)
	{
		carried->reason = psprintf("its name was under hold " INT64_FORMAT, hold->id);
		carried->condition = NULL;
		carried->fingerprint = "";
		carried->owner = new_owner;
		carried->cascade = carried->enforce = false;
		carried->period = NULL;
	}
	if (hold_find_same(carried) != 0)
		return;
	if (shared)
	{
		Hold *behind = carried_to(hold, hold->relid);

		catalog_query("UPDATE _retention.hold SET relation = $2 WHERE id = $1", "io", hold->id,
					  relid);
		hold_approve(carried);
		audit_carried(carried, why);
		place(behind, why);
	}
	else
		place(carried, why);
	ereport(WARNING, errmsg("%s, so hold " INT64_FORMAT " binds both", why, hold->id),
			errhint("See retention_holds.  Each table's hold is released by itself."));
}

/*
 * Find the tables to which this command gave a name that a held table once had, and extend the
 * holds to them.  Former names come from the hold's audit entries and from the fingerprints of the
 * table's policies.  "schema" is a schema that was renamed, which renames all its tables, or NULL.
 */
static void
follow_names(const char *schema)
{
	Rows *swaps = catalog_query(
		"WITH named AS (SELECT c.oid, c.relname, c.relnamespace, "
		"format('%I.%I', n.nspname, c.relname) AS qualified "
		"FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
		"WHERE c.oid = ANY (ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands() "
		"WHERE classid = 'pg_class'::regclass UNION SELECT oid FROM pg_class "
		"WHERE $1 IS NOT NULL AND relnamespace = to_regnamespace(quote_ident($1)))) "
		"AND c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't'), "
		"noted AS NOT MATERIALIZED (SELECT split_part(detail, ' ', 2) AS id, relation "
		"FROM _retention.audit WHERE policy IS NULL AND action = 'hold'), "
		"taken AS MATERIALIZED (SELECT noted.id, c.oid FROM named c JOIN noted ON relation = qualified "
		"UNION SELECT h.id::text, c.oid FROM named c JOIN _retention.hold h ON h.table_name = c.relname "
		"WHERE c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = h.relation) "
		"AND h.id::text NOT IN (SELECT id FROM noted) "
		"UNION SELECT h.id::text, c.oid FROM named c, _retention.policy p "
		"JOIN _retention.policy_binding b ON b.policy = p.name "
		"JOIN _retention.hold h ON h.relation = p.relation "
		"WHERE format('" OWN_NAME_LABEL
		"#%s=%s', p.relation::oid, qualified) = ANY (b.fingerprint)) "
		"SELECT h.id, taken.oid FROM taken JOIN _retention.hold h ON h.id::text = taken.id "
		"WHERE EXISTS (SELECT FROM pg_class old WHERE old.oid = h.relation AND old.oid <> taken.oid) "
		"AND h.released_at IS NULL AND (h.until IS NULL OR h.until > clock_timestamp()) ORDER BY 1",
		"t", schema);

	for (int i = 0; i < swaps->count; i++)
		bind_successor(hold_find(rows_int(swaps, i, 0)), rows_oid(swaps, i, 1));
}

/*
 * Could this DDL affect a hold?  Not if it is a pass's own, which runs as a restricted operation
 * and removes only leaves that have no held rows.
 */
static bool
may_affect_holds(void)
{
	return !InSecurityRestrictedOperation() && holds_exist();
}

/*
 * Record in the audit, for follow_names(), the present name of the held table "relid", or of each
 * held table in "schema".
 */
static void
note_names(Oid relid, Oid schema)
{
	Rows *unknown = catalog_query(
		"SELECT h.id FROM _retention.hold h JOIN pg_class c ON c.oid = h.relation "
		"JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (c.oid = $1 OR n.oid = $2) "
		"AND h.released_at IS NULL AND (h.until IS NULL OR h.until > clock_timestamp()) "
		"AND (h.id::text, format('%I.%I', n.nspname, c.relname)) NOT IN "
		"(SELECT split_part(detail, ' ', 2), relation FROM _retention.audit "
		"WHERE policy IS NULL AND action = 'hold' AND detail IS NOT NULL) ORDER BY 1",
		"oo", relid, schema);

	for (int i = 0; i < unknown->count; i++)
		audit_carried(hold_find(rows_int(unknown, i, 0)),
					  "its table gives up this name, which another may take");
}

/*
 * Call this at the start of a statement, to record the names that held tables are about to give up.
 * A name is not recorded when a table receives it.  Otherwise, when a backup's name is used again,
 * the hold would move away from the table that is in use.
 */
void
holds_note_names(Node *statement)
{
	const RenameStmt *rename = IsA(statement, RenameStmt) ? (RenameStmt *) statement : NULL;
	const RangeVar *table = NULL;

	if (IsA(statement, AlterObjectSchemaStmt))
		table = ((AlterObjectSchemaStmt *) statement)->relation;
	else if (rename != NULL &&
			 (rename->renameType == OBJECT_TABLE || rename->renameType == OBJECT_FOREIGN_TABLE))
		table = rename->relation;
	if (table != NULL && may_affect_holds())
		note_names(RangeVarGetRelid(table, NoLock, true), InvalidOid);
	else if (rename != NULL && rename->renameType == OBJECT_SCHEMA && may_affect_holds())
		note_names(InvalidOid, get_namespace_oid(rename->subname, true));
}

/*
 * Call this at the end of a statement, to follow the tables that it has detached, created or
 * renamed.
 */
void
holds_follow_ddl(Node *statement)
{
	if (!may_affect_holds())
		return;
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			follow_detach((AlterTableStmt *) statement);
			break;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_SCHEMA)
				follow_names(((RenameStmt *) statement)->newname);
			else if (((RenameStmt *) statement)->renameType == OBJECT_TABLE ||
					 ((RenameStmt *) statement)->renameType == OBJECT_FOREIGN_TABLE)
				follow_names(NULL);
			break;
		case T_AlterObjectSchemaStmt:
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_CreateForeignTableStmt:
		case T_CreateSchemaStmt:
		case T_SelectStmt:
			follow_names(NULL);
			break;
		default:
			break;
	}
}

/* These tables have been dropped, and their holds are about to be forgotten. */
void
holds_report_drop(const List *relids, const List *names)
{
	Rows *holds =
		catalog_query("SELECT id, t.name, owner, reason FROM unnest($1, $2) t (relid, name) "
					  "JOIN _retention.hold ON relation = relid WHERE released_at IS NULL AND "
					  "(until IS NULL OR until > clock_timestamp()) ORDER BY 1",
					  "OT", relids, names);

	for (int i = 0; i < holds->count; i++)
	{
		audit_event(NULL, rows_text(holds, i, 1), rows_oid(holds, i, 2), "release",
					rows_text(holds, i, 3),
					psprintf("hold " INT64_FORMAT " ended, since its table was dropped",
							 rows_int(holds, i, 0)));
		ereport(WARNING,
				errmsg("table %s was under hold " INT64_FORMAT ", which ends with it",
					   rows_text(holds, i, 1), rows_int(holds, i, 0)),
				errdetail("The reason for the hold was: %s", rows_text(holds, i, 3)));
	}
}

static void
report_leaf(Oid leaf, const Hold *hold)
{
	audit_event(NULL, sql_relation(leaf), relation_owner(hold->relid), "release", hold->reason,
				psprintf("hold " INT64_FORMAT " on %s lost this leaf, which was dropped", hold->id,
						 sql_relation(hold->relid)));
	ereport(WARNING, errmsg("table %s is under hold " INT64_FORMAT
							" as a part of %s, and its rows go with it",
							sql_relation(leaf), hold->id, sql_relation(hold->relid)));
}

/*
 * Report the dropping of leaves of held tables.  Call this before DROP TABLE runs, since afterwards
 * nothing shows whose leaf a table was.
 */
void
holds_report_leaf_drop(Node *statement)
{
	List *relids = NIL;
	ListCell *cell;
	ListCell *each;

	foreach(cell, may_affect_holds() ? castNode(DropStmt, statement)->objects : NIL)
		relids = list_append_unique_oid(
			relids, RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true));
	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		List *above = relation_is_callers(relid) ? relation_ancestors(relid) : NIL;

		foreach(each, above != NIL ? holds_of(relid) : NIL)
		{
			const Hold *hold = lfirst(each);

			if (!hold->implied && !hold->enforce && list_member_oid(above, hold->relid) &&
				!list_member_oid(relids, hold->relid))
				report_leaf(relid, hold);
		}
	}
}
