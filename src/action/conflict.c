/*
 * After a batch has met a lock: which rows are locked, and is one worth a short wait?
 *
 * The wait is for one row, with no other row of the batch locked, so it closes no cycle.  After
 * one wait in vain the pass waits no more, or a long transaction would cost it a wait a batch.
 */
#include "postgres.h"

#include "action/batch.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"

typedef struct Search
{
	Batch *batch;
	bool *locked;		/* by slot */
	const Table *table; /* of the first locked row, or NULL */
	RowId row;
} Search;

static void
find_locked(void *arg)
{
	Search *search = arg;
	Reach *reach = batch_reach(search->batch);

	for (int i = 0; i < reach->count; i++)
	{
		const Table *table = graph_table(reach->rule->graph, i);
		Store *missed = reach->sets[i] != NULL ? batch_lock_set(table, reach->sets[i], true) : NULL;

		while (missed != NULL && store_next(missed))
		{
			const Datum *values = missed->row->tts_values;

			search->locked[DatumGetInt64(values[REACHED_UNIT])] = true;
			if (search->table != NULL)
				continue;
			search->table = table;
			search->row = row_id_read(values + REACHED_HEAP);
		}
	}
}

static void
wait_for_row(void *arg)
{
	Search *search = arg;
	Statement *statement = picks_statement(NULL);
	Picks picks = {&search->row, 1, 1};
	RoleSwitch role;
	PickSql pick;

	role_enter(&role, relation_owner(search->table->relid), NULL, NULL);
	pick = picks_sql(statement, &picks, search->batch->work->rule, search->table);
	statement_run(statement,
				  psprintf("SELECT FROM %s t WHERE %s FOR UPDATE", pick.table, pick.condition),
				  NULL, NULL);
	role_leave(&role);
}

/*
 * False if none of the rows that the pass knows of is locked.  Otherwise the batch is worth another
 * attempt: the lock has gone, or the locked slots have their verdict.
 */
bool
conflict_resolve(Batch *batch, bool may_wait)
{
	Work *work = batch->work;
	Search search = {.batch = batch, .locked = palloc0(sizeof(bool) * batch->count)};
	ErrorData *error = rehearse(find_locked, &search);

	if (error != NULL)
		ReThrowError(error);
	if (search.table == NULL)
		return false;

	/* A pass in one transaction keeps the locks of its earlier batches. */
	if (may_wait && !work->impatient && (work->batched || work->record->counts.batches == 0))
	{
		if (rehearse(wait_for_row, &search) == NULL)
			return true;
		work->impatient = true;
	}
	for (int i = 0; i < batch->count; i++)
	{
		if (search.locked[i])
			batch->slots[i].verdict = REASON_LOCKED;
	}
	return true;
}
