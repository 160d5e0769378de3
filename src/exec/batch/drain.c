/*
 * Related rows that are too many for one batch, and so go ahead of their unit.
 *
 * They are found once, and taken deepest table first, so that no commit leaves an orphan.
 */
#include "postgres.h"

#include "exec/batch/drain.h"

/* Takes over the stores of "reach". */
Drain *
drain_open(const RelatedRows *reach, MemoryContext context)
{
	Drain *drain = MemoryContextAllocZero(context, sizeof(Drain));

	drain->count = reach->count;
	drain->table = reach->rule->graph->related_count;
	drain->sets = MemoryContextAlloc(context, sizeof(Store *) * reach->count);
	for (int i = 0; i < reach->count; i++)
	{
		drain->sets[i] = reach->sets[i];
		if (drain->sets[i] != NULL)
			store_rewind(drain->sets[i]);
	}
	return drain;
}

/*
 * Turn a batch whose first item is the unit into one of its next related rows.  False at the end.
 */
bool
drain_next(Drain *drain, Batch *batch)
{
	BatchItem *item = &batch->items[0];
	RowSet rows = {0};

	while (drain->table > 0)
	{
		Store *set = drain->sets[drain->table];

		while (set != NULL && rows.count < batch->work->budget && store_next(set))
		{
			const Datum *values = set->row->tts_values;
			RowId row = row_id_read(values + RELATED_HEAP);

			if (DatumGetInt64(values[RELATED_UNIT]) == 0 && DatumGetBool(values[RELATED_OWN]))
				row_set_add(&rows, &row, 0);
		}
		if (rows.count > 0)
			break;
		drain->table--;
	}
	for (int i = 0; i < item->count; i++)
		row_set_add(&batch->anchor, &item->rows[i], 0);
	item->rows = rows.rows;
	item->count = rows.count;
	batch->table = graph_table(batch->work->rule->graph, drain->table);
	batch->count = 1;
	batch->may_drain = false;
	batch->trusted = false;
	return rows.count > 0;
}

/* Accepts NULL. */
void
drain_close(Drain *drain)
{
	if (drain == NULL)
		return;
	for (int i = 0; i < drain->count; i++)
		store_close(drain->sets[i]);
	pfree(drain->sets);
	pfree(drain);
}
