/*
 * Doing a foreign key's work for a whole set of deleted parents at once.
 *
 * The server runs one query for each deleted row and key, which reads the whole child table if the
 * key has no index.  Here the key's triggers are switched off for one statement, and one join does
 * the work of all.  It reads under a new snapshot, taken after the parents were deleted: whoever
 * adds a child must lock its parent first, so that snapshot has every child that there can be.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "exec/key_sets.h"
#include "plan/indexes.h"
#include "plan/related_rows.h"

/* What the pass does for this key: a KeyStep, or several. */
int
key_sets_step(const Rule *rule, const Link *key)
{
	if (!key->as_set)
		return KEY_BY_SERVER;

	/*
	 * The key's child is a related table, whose known rows have gone already.  A child that was
	 * added since is deleted without being judged, unless it could be held or keep its unit.
	 */
	if (key->declared)
		return key->child->held == NULL && !rule->reads_other_rows && !rule->graph->side_effects &&
					   !rule->graph->cascades_by_server
				   ? KEY_DELETES
				   : KEY_CHECKS;
	/* The policy's own rows go only by its rule. */
	if (key->kind != LINK_CASCADE || key->child->number == 0)
		return KEY_CHECKS;
	if (!key->child->terminal)
		return KEY_DELETES;
	return key->effect == FKCONSTR_ACTION_SETDEFAULT ? KEY_SETS | KEY_CHECKS : KEY_SETS;
}

/* Does some key need to know which rows the table has lost? */
bool
key_sets_read(const Graph *graph, const Table *parent)
{
	ListCell *cell;

	foreach(cell, graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->as_set && key->parent == parent)
			return true;
	}
	return false;
}

/*
 * Does the pass do this constraint's work for this heap?  A leaf has a copy of its parent's
 * constraint, so the parent's is tried too.
 */
static bool
is_followed(const Graph *graph, Oid constraint, Oid heap)
{
	HeapTuple tuple;
	Oid parent;
	ListCell *cell;

	foreach(cell, graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->key->oid == constraint && key->as_set)
			return key->parent_heaps == NIL || list_member_oid(key->parent_heaps, heap);
	}
	tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	if (!HeapTupleIsValid(tuple))
		return false;
	parent = ((Form_pg_constraint) GETSTRUCT(tuple))->conparentid;
	ReleaseSysCache(tuple);
	return OidIsValid(parent) && is_followed(graph, parent, heap);
}

/*
 * Switch off the triggers of the keys that the pass follows as sets; for Statement.started.  Each
 * result relation has its own copy of the triggers, so no other statement is affected.
 */
void
key_sets_disable_triggers(EState *executor, void *graph)
{
	ListCell *cell;

	foreach(cell, executor->es_opened_result_relations)
	{
		const ResultRelInfo *result = lfirst(cell);
		TriggerDesc *triggers = result->ri_TrigDesc;
		bool others = false;

		if (triggers == NULL)
			continue;
		for (Trigger *trigger = triggers->triggers;
			 trigger < triggers->triggers + triggers->numtriggers; trigger++)
		{
			if (!TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_AFTER,
									  TRIGGER_TYPE_DELETE))
				continue;
			if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
				is_followed(graph, trigger->tgconstraint,
							RelationGetRelid(result->ri_RelationDesc)))
				trigger->tgenabled = TRIGGER_DISABLED;
			else
				others = true;
		}
		triggers->trig_delete_after_row = others;
	}
}

/*
 * Run a statement over the key's child under a new snapshot, and return its count of rows.  If
 * "result" is given, it gets those rows.
 *
 * Like the server's own query, it runs as the child's owner, unless the child is declared as
 * related.  An index on the key is forced, since the planner knows nothing of the parents' values
 * and would read the whole child in every batch.
 */
int64
key_sets_run(const Link *key, Statement *statement, const char *sql, Store **result)
{
	Oid owner = relation_owner(key->key->child);
	bool other = !key->declared && owner != GetUserId();
	RoleSwitch role;
	int64 count;

	if (heaps_are_indexed(relation_heaps(key->key->child), key->child_columns))
		statement->access = ACCESS_INDEX;
	if (other)
		role_enter(&role, owner, NULL, NULL);
	PushActiveSnapshot(GetTransactionSnapshot());
	if (result != NULL)
		*result = statement_store(statement, sql);
	count = result != NULL ? (*result)->count : (int64) statement_run(statement, sql, NULL, NULL);
	PopActiveSnapshot();
	if (other)
		role_leave(&role);
	return count;
}

/*
 * Delete the children "t" of the rows "p".  If "returning" is given, "removed" gets that list for
 * each.
 */
int64
key_sets_delete(const Link *key, Statement *statement, Store *parents, const char *returning,
				Store **removed)
{
	char *sql = psprintf("DELETE FROM %s t USING %s p WHERE %s", key->source,
						 statement_source(statement, parents), related_rows_match_sql(key));

	return key_sets_run(key, statement,
						returning != NULL ? psprintf("%s RETURNING %s", sql, returning) : sql,
						removed);
}

/* SET NULL or SET DEFAULT.  What that update sets off in turn is left to the server. */
void
key_sets_update(const Link *key, Store *parents)
{
	Statement *statement = statement_create();
	List *items = NIL;
	ListCell *cell;

	foreach(cell, key->key->set_columns)
		items =
			lappend(items, psprintf("%s = %s", quote_identifier(lfirst(cell)),
									key->effect == FKCONSTR_ACTION_SETNULL ? "NULL" : "DEFAULT"));
	statement->defers_triggers = true;
	(void) key_sets_run(key, statement,
						psprintf("UPDATE %s t SET %s FROM %s p WHERE %s", key->source,
								 strings_join(items, ", "), statement_source(statement, parents),
								 related_rows_match_sql(key)),
						NULL);
}

/* Fail as the server would if one of these rows still has a child. */
void
key_sets_check(const Link *key, Store *parents)
{
	Statement *statement = statement_create();

	if (key_sets_run(key, statement,
					 psprintf("SELECT FROM %s p JOIN %s t ON %s",
							  statement_source(statement, parents), key->source,
							  related_rows_match_sql(key)),
					 NULL) > 0)
		ereport(ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
				errmsg("delete on table %s violates foreign key constraint \"%s\" on table %s",
					   key->parent->name, key->key->name, sql_relation(key->key->child)),
				err_generic_string(PG_DIAG_CONSTRAINT_NAME, key->key->name));
}
