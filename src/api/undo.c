/*
 * Reading, restoring and forgetting what is in the undo store.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/audit.h"
#include "metadata/private.h"
#include "metadata/related.h"
#include "pass/constraints.h"
#include "plan/swap.h"
#include "undo/restore.h"
#include "undo/triggers.h"

/* For a policy $1 on the tables $2; a pass $3 of 0 is any. */
#define OF_POLICY                                                                                  \
	"FROM _retention.undo WHERE policy = $1 AND policy_relation = ANY ($2) AND $3 IN (0, pass_id)"

/* What a policy has stored.  It may have been removed, and its name given to another table's. */
typedef struct Stored
{
	const char *name;
	Policy *policy; /* or NULL */
	List *roots;	/* the caller's tables on which a policy of that name has purged */
	int64 pass_id;
} Stored;

typedef struct Call
{
	Stored stored;
	TimestampTz since;
	const char *only_where;
	Restore restore;
} Call;

typedef struct Output
{
	FunctionCallInfo fcinfo;
	TupleDesc desc;
	Datum *values;
	bool *nulls;
} Output;

PG_FUNCTION_INFO_V1(retention_purged);
PG_FUNCTION_INFO_V1(retention_restore);
PG_FUNCTION_INFO_V1(retention_forget);

extern PGDLLEXPORT Datum retention_pause(PG_FUNCTION_ARGS);

static int64
read_pass_id(FunctionCallInfo fcinfo)
{
	if (!PG_ARGISNULL(1) && PG_GETARG_INT64(1) <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is no pass " INT64_FORMAT, PG_GETARG_INT64(1)),
				errhint("SELECT * FROM retention_undoable;"));
	return PG_ARGISNULL(1) ? 0 : PG_GETARG_INT64(1);
}

static List *
roots_of(const char *name)
{
	return rows_oids(catalog_query("SELECT DISTINCT c.oid FROM _retention.undo JOIN pg_class c ON "
								   "c.oid = policy_relation WHERE policy = $1 ORDER BY 1",
								   "t", name),
					 0);
}

/*
 * Find and lock the store that the call names.  Fails unless the caller has such a policy or store.
 */
static Stored
find_stored(FunctionCallInfo fcinfo)
{
	Stored stored = {.name = argument_required_text(fcinfo, 0, "policy"),
					 .pass_id = read_pass_id(fcinfo)};
	List *roots = roots_of(stored.name);
	ListCell *cell;

	if (roots == NIL)
	{
		stored.name = policy_require(stored.name)->name;
		roots = roots_of(stored.name);
	}
	foreach(cell, roots)
	{
		if (!relation_is_callers(lfirst_oid(cell)))
			continue;
		relation_lock(lfirst_oid(cell), AccessShareLock);
		relation_require_owner(lfirst_oid(cell));
		(void) chunks_lock(lfirst_oid(cell), true);
		stored.roots = lappend_oid(stored.roots, lfirst_oid(cell));
	}
	stored.policy = policy_find_own(stored.name);
	if (stored.roots == NIL && stored.policy == NULL && roots != NIL)
		relation_require_owner(linitial_oid(roots));
	return stored;
}

/* Return one purged row, with NULLs for the dropped columns that the table's row type has. */
static void
put_row(TupleTableSlot *row, void *arg)
{
	const Output *output = arg;
	int next = 0;

	for (int i = 0; i < output->desc->natts; i++)
	{
		bool dropped = TupleDescAttr(output->desc, i)->attisdropped;

		output->nulls[i] = dropped || row->tts_isnull[next];
		output->values[i] = dropped ? (Datum) 0 : row->tts_values[next++];
	}
	srf_put(output->fcinfo, output->values, output->nulls);
}

/* Return the chunk's rows.  If some value had to be shown as NULL, the result says why. */
static char *
put_chunk(Output *output, Chunk *chunk, Oid relid, const char *condition)
{
	UndoGroup *group =
		group_open(list_make1(chunk), (Surroundings){search_path_extend(NULL), "UTC"});
	Statement *statement = statement_create();
	RoleSwitch role;

	group_read_all(group);
	group_enter(group, relid, &role);
	statement_run(statement,
				  psprintf("SELECT * FROM %s t%s",
						   part_rows_sql(linitial(group->parts), relid, statement),
						   sql_where(condition)),
				  put_row, output);
	role_leave(&role);
	group_close(group);
	return group->why_unreadable;
}

static void
put_purged(FunctionCallInfo fcinfo, Oid relid)
{
	TupleDesc desc = ((ReturnSetInfo *) fcinfo->resultinfo)->setDesc;
	Output output = {fcinfo, desc, palloc(sizeof(Datum) * desc->natts), palloc(desc->natts)};
	char *condition;
	List *chunks = chunks_of_tables(tables_storing(relid, &condition), read_pass_id(fcinfo));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention purged", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool warned = false;
	ListCell *cell;

	foreach(cell, chunks)
	{
		char *why = put_chunk(&output, lfirst(cell), relid, condition);

		if (why != NULL && !warned)
			ereport(WARNING,
					errmsg("stored values that their columns no longer take are shown as NULL"),
					errdetail("%s", why));
		warned |= why != NULL;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

Datum
retention_purged(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Oid relid = get_typ_typrelid(type);
	StoreMark mark = store_mark();

	if (!OidIsValid(relid) || (get_rel_relkind(relid) != RELKIND_RELATION &&
							   get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("row_type must be the type of a local table, not %s", format_type_be(type)),
				errhint("Write it as in retention_purged(NULL::orders)."));
	relation_require_owner(relid);
	relation_lock(relid, AccessShareLock);
	srf_begin(fcinfo);
	PG_TRY();
	{
		put_purged(fcinfo, relid);
	}
	PG_FINALLY();
	{
		store_close_since(mark);
	}
	PG_END_TRY();
	return (Datum) 0;
}

/* The SQL of only_where.  Call it as the table's owner, as for a policy's own expressions. */
static char *
bind_only_where(const Call *call)
{
	Scope scope = {call->restore.root, NULL, "only_where", GetCurrentTimestamp()};
	Expression *condition = expression_condition(&scope, call->only_where);

	if (condition->whole_row)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("only_where cannot read the whole row or a system column of a purged row"),
				errhint("Name its columns."));
	return condition->sql;
}

/* Does the policy name this table, and has it been altered since another took the table's name? */
static bool
is_confirmed(const Policy *policy, Oid relid)
{
	return policy != NULL &&
		   (policy->relid == relid || related_links_of(related_load(policy->name), relid) != NIL) &&
		   !OidIsValid(swap_successor(policy, relid));
}

/*
 * Refuse to fill the backup of a swap, whose drop would lose the rows for good.  A table that has
 * taken an earlier name back is no backup under the names that it had in between.
 */
static void
refuse_backups(const Call *call, const Policy *policy, Oid root)
{
	Rows *swaps = catalog_query(
		"SELECT f.relation, c.oid, c.relowner = f.owner FROM _retention.former_name f JOIN pg_class c "
		"ON c.oid = to_regclass(f.name) AND c.oid <> f.relation AND c.relkind IN ('r', 'p') "
		"WHERE EXISTS (SELECT " OF_POLICY " AND purged_at >= $4 IS NOT FALSE AND id < f.ended AND "
		"f.relation IN (relation::oid, policy_relation::oid)) AND NOT EXISTS (SELECT FROM "
		"_retention.former_name b WHERE b.relation = f.relation AND b.ended < f.ended AND "
		"to_regclass(b.name) = b.relation) ORDER BY f.ended",
		"tOiz", call->stored.name, list_make1_oid(root), call->stored.pass_id, call->since);

	for (int i = 0; i < swaps->count; i++)
	{
		char *old = sql_relation(rows_oid(swaps, i, 0));
		char *new = sql_relation(rows_oid(swaps, i, 1));

		if (!is_confirmed(policy, rows_oid(swaps, i, 0)))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s has taken the name of the table that the rows were purged from", new),
				errdetail("They would go back into %s, and be lost when that is dropped.", old),
				errhint(
					"To restore them into %s, first %s %s. To restore them into %s, give the new table another name meanwhile.",
					new,
					rows_bool(swaps, i, 2) ? "name it in the policy, or drop"
										   : "name it in the policy instead of",
					old, old));
	}
}

static void
restore_table(Call *call, Oid root)
{
	Restore *restore = &call->restore;
	const Stored *stored = &call->stored;
	const Policy *policy =
		stored->policy != NULL && stored->policy->relid == root ? stored->policy : NULL;
	Rows *batches =
		catalog_query("SELECT pass_id, batch " OF_POLICY " GROUP BY 1, 2 HAVING "
					  "max(purged_at) >= $4 IS NOT FALSE ORDER BY max(id) DESC",
					  "tOiz", stored->name, list_make1_oid(root), stored->pass_id, call->since);
	RoleSwitch role;

	refuse_backups(call, policy, root);
	restore->root = root;
	restore->tried_all_leaves = false;
	restore->surroundings =
		(Surroundings){search_path_extend(policy != NULL ? policy->search_path : NULL),
					   policy != NULL ? policy_text(policy, OPT_TIME_ZONE) : "UTC"};
	role_enter(&role, relation_owner(root), restore->surroundings.search_path,
			   restore->surroundings.time_zone);
	settings_fire_triggers();
	restore->condition = call->only_where != NULL ? bind_only_where(call) : NULL;
	for (int i = 0; i < batches->count; i++)
		restore_batch(restore, rows_int(batches, i, 0), rows_int(batches, i, 1));
	role_leave(&role);
}

/* The body of a subtransaction, which a dry run undoes. */
static void
restore_all(void *arg)
{
	Call *call = arg;
	const Stored *stored = &call->stored;
	ListCell *cell;

	call->restore.deferred = constraints_hasten(
		rows_oids(catalog_query("SELECT DISTINCT relation::oid " OF_POLICY, "tOi", stored->name,
								stored->roots, stored->pass_id),
				  0));
	foreach(cell, stored->roots)
		restore_table(call, lfirst_oid(cell));
	triggers_resume(call->restore.suspended);
	constraints_defer(call->restore.deferred);
}

static void
refuse_nothing(const Call *call)
{
	const Stored *stored = &call->stored;
	const char *why =
		stored->roots != NIL ? "No row in its store is picked by pass_id, since and only_where."
		: stored->policy != NULL && !policy_has(stored->policy, OPT_UNDO_FOR)
			? "It has no undo_for, so its purges keep nothing."
			: "Its store is empty: no row was purged with undo_for, or all have expired, been forgotten or been restored.";

	ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
			errmsg("policy \"%s\" has nothing to restore", stored->name), errdetail("%s", why),
			errhint("SELECT * FROM retention_undoable;"));
}

/* The counts to report for a table: of its rows, or if it lost none, of its references. */
static Outcome
outcome_shown(const TableOutcome *table)
{
	return table->rows.restored + table->rows.conflicts > 0 ? table->rows : table->references;
}

static void
pause_policy(const char *name)
{
	const Policy *policy = policy_find_own(name);

	if (policy == NULL)
	{
		ereport(WARNING, errmsg("a retention policy of another role may take the rows again"),
				errhint("Place a hold on them with retention_hold()."));
		return;
	}
	(void) DirectFunctionCall1(retention_pause, CStringGetTextDatum(name));
	if (!policy->paused)
		ereport(
			NOTICE,
			errmsg("retention policy \"%s\" is paused, so that it does not take the rows again",
				   name),
			errhint("Correct it, and then call retention_resume(%s).", quote_literal_cstr(name)));
}

/*
 * Pause the policy that took the rows, and each other that reaches a table which has got rows back.
 * Such a policy may have no undo_for, and would then take them for good.
 */
static void
pause_policies(const Call *call)
{
	List *filled = NIL;
	ListCell *cell;

	foreach(cell, call->restore.tables)
	{
		const TableOutcome *table = lfirst(cell);

		if (table->rows.restored > 0)
			filled = list_concat(filled, relation_line(table->relid));
	}
	foreach(
		cell,
		rows_texts(
			catalog_query(
				"SELECT name FROM _retention.policy WHERE name = $1 OR action <> 'drop' AND NOT paused AND "
				"(relation::oid = ANY ($2) OR name IN (SELECT policy FROM _retention.related "
				"WHERE relation::oid = ANY ($2))) ORDER BY 1",
				"tO", call->stored.policy != NULL ? call->stored.name : NULL, filled),
			0))
		pause_policy(lfirst(cell));
}

static void
record_restore(const Call *call)
{
	List *relids = NIL;
	List *counts = NIL;
	ListCell *cell;

	foreach(cell, call->restore.tables)
	{
		const TableOutcome *table = lfirst(cell);

		if (outcome_shown(table).restored == 0)
			continue;
		relids = lappend_oid(relids, table->relid);
		counts = lappend(counts, psprintf(INT64_FORMAT, outcome_shown(table).restored));
	}
	audit_tables(call->stored.name, "restore", relids, counts);
	if (relids != NIL)
		pause_policies(call);
}

static void
report(FunctionCallInfo fcinfo, const Restore *restore)
{
	ListCell *cell;

	foreach(cell, restore->tables)
	{
		const TableOutcome *table = lfirst(cell);

		srf_put(fcinfo,
				(Datum[]){CStringGetTextDatum(sql_relation(table->relid)),
						  Int64GetDatum(outcome_shown(table).restored),
						  Int64GetDatum(outcome_shown(table).conflicts)},
				(bool[3]){false});
	}
	if (restore->first_conflict != NULL)
		ereport(NOTICE, errmsg("units that conflict stay in the store"),
				errdetail("One of them: %s", restore->first_conflict),
				errhint("See them with retention_purged(), remove the cause, and restore again."));
	if (restore->references_kept > 0)
		ereport(NOTICE,
				errmsg("%s in the store, since their rows may be there too",
					   count_text(restore->references_kept, "replaced reference stays",
								  "replaced references stay")),
				errhint("When those rows are back, restore this policy again without only_where."));
	if (restore->references_left > 0)
		ereport(NOTICE, errmsg("%s not put back, since their rows have gone or changed",
							   count_text(restore->references_left, "replaced reference was",
										  "replaced references were")));
}

Datum
retention_restore(PG_FUNCTION_ARGS)
{
	bool real = !argument_flag(fcinfo, 4, "dry_run");
	Call call = {.since = PG_ARGISNULL(2) ? NO_TIME : PG_GETARG_TIMESTAMPTZ(2),
				 .only_where = argument_text(fcinfo, 3),
				 .restore = {.caller = GetUserId(),
							 .fire_triggers = argument_flag(fcinfo, 5, "fire_triggers"),
							 .context = CurrentMemoryContext}};
	ErrorData *error;

	PreventCommandIfReadOnly("retention_restore()");
	call.stored = find_stored(fcinfo);
	srf_begin(fcinfo);
	error = attempt_if(restore_all, &call, &real);
	if (error != NULL)
		ReThrowError(error);
	if (call.restore.tables == NIL && call.restore.leaves_made == 0)
		refuse_nothing(&call);
	if (real)
		record_restore(&call);
	report(fcinfo, &call.restore);
	return (Datum) 0;
}

Datum
retention_forget(PG_FUNCTION_ARGS)
{
	Stored stored;
	Rows *gone;

	PreventCommandIfReadOnly("retention_forget()");
	stored = find_stored(fcinfo);
	gone =
		catalog_query("WITH gone AS (DELETE " OF_POLICY " RETURNING relation, row_count, roles) "
					  "SELECT relation::oid, coalesce(sum(row_count) FILTER (WHERE roles !~ 'o'), "
					  "sum(row_count)) FROM gone GROUP BY 1",
					  "tOi", stored.name, stored.roots, stored.pass_id);
	if (gone->count == 0 && stored.pass_id != 0)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("the undo store of policy \"%s\" has nothing of pass " INT64_FORMAT,
					   stored.name, stored.pass_id),
				errhint("SELECT * FROM retention_undoable;"));
	audit_tables(stored.name, "forget", rows_oids(gone, 0), rows_texts(gone, 1));
	PG_RETURN_VOID();
}
