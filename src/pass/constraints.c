/*
 * Making deferred constraints and triggers fire within a batch.
 *
 * A deferred trigger would run at commit, as whoever started the pass; and in a security-restricted
 * operation the server refuses to defer one at all.  A batched pass owns its transaction, and makes
 * them all immediate.  A pass in its caller's transaction names only those of the tables that it
 * writes, before it changes role, and gives them their declared mode back at its end.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "nodes/makefuncs.h"

#include "base/relation.h"
#include "pass/constraints.h"

/*
 * SET CONSTRAINTS, for all if "names" is NIL.  A pending event is then checked as the caller, as it
 * would have been at commit.
 */
static void
set_mode(List *names, bool deferred)
{
	AfterTriggerSetState(&(ConstraintsSetStmt){T_ConstraintsSetStmt, names, deferred});
}

/*
 * Make the deferrable constraints of these tables immediate.  Returns the names of those that are
 * declared as deferred, for constraints_defer().
 */
List *
constraints_hasten(const List *relids)
{
	List *tables = NIL;
	List *names = NIL;
	List *deferred = NIL;
	Rows *rows;
	ListCell *cell;

	foreach(cell, relids)
		tables = list_concat(tables, relation_family(lfirst_oid(cell)));
	rows = catalog_query("SELECT n.nspname, c.conname, bool_or(c.condeferred) FROM pg_trigger t "
						 "JOIN pg_constraint c ON c.oid = t.tgconstraint "
						 "JOIN pg_namespace n ON n.oid = c.connamespace "
						 "WHERE t.tgrelid = ANY ($1) AND t.tgdeferrable GROUP BY 1, 2",
						 "O", tables);
	for (int i = 0; i < rows->count; i++)
	{
		RangeVar *name = makeRangeVar(rows_text(rows, i, 0), rows_text(rows, i, 1), -1);

		names = lappend(names, name);
		if (rows_bool(rows, i, 2))
			deferred = lappend(deferred, name);
	}
	if (names != NIL)
		set_mode(names, false);
	return deferred;
}

/*
 * Defer these constraints again.  Two kinds are left out: those that were dropped with their leaf,
 * and those that share their name with one that is not deferrable, which the server refuses to
 * defer.
 */
void
constraints_defer(List *names)
{
	List *existing = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const RangeVar *name = lfirst(cell);

		if (catalog_query("SELECT FROM pg_constraint c JOIN pg_namespace n ON n.oid = connamespace "
						  "WHERE nspname = $1::name AND conname = $2::name "
						  "HAVING bool_and(condeferrable)",
						  "tt", name->schemaname, name->relname)
				->count > 0)
			existing = lappend(existing, lfirst(cell));
	}
	if (existing != NIL)
		set_mode(existing, true);
}

void
constraints_make_immediate(Pass *pass)
{
	MemoryContext step;

	if (pass->work.batched)
	{
		set_mode(NIL, false);
		return;
	}
	/* A drop fires no trigger, and leaves no constraint to give its mode back to. */
	if (pass->constraints_named || policy_is_ttl(pass->work.rule->policy))
		return;
	step = MemoryContextSwitchTo(pass->work.context);
	pass->deferred =
		list_concat(pass->deferred, constraints_hasten(pass->work.rule->graph->written));
	MemoryContextSwitchTo(step);
	pass->constraints_named = true;
}

void
constraints_restore(Pass *pass)
{
	constraints_defer(pass->deferred);
}
