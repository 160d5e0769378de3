/*
 * Units that stay because others do.
 *
 * A recursive query would read all needs once for each link of a chain.  Chains mostly follow the
 * order of units, so reading the needs in that order, and in the opposite one, soon settles them.
 */
#include "postgres.h"

#include "base/statement.h"
#include "plan/dependencies.h"
#include "plan/units.h"

/* False if it has changed no reason. */
static bool
sweep(Store *needs, uint8 *reasons)
{
	bool changed = false;

	for (store_rewind(needs); store_next(needs);)
	{
		uint8 *own = &reasons[DatumGetInt64(needs->row->tts_values[0])];
		uint8 other = reasons[DatumGetInt64(needs->row->tts_values[1])];

		if (other == REASON_NONE || (*own != REASON_NONE && *own <= other))
			continue;
		*own = other;
		changed = true;
	}
	return changed;
}

static Store *
in_order(Store *needs, const char *direction)
{
	Statement *statement = statement_create();

	return statement_store(
		statement, psprintf("SELECT unit, other FROM %s WHERE other IS NOT NULL ORDER BY other %s",
							statement_source(statement, needs), direction));
}

static int64
greatest_unit(Store *kept, Store *needs)
{
	Statement *statement = statement_create();

	return statement_int(
		statement,
		psprintf("SELECT greatest(max(unit), max(other), (SELECT max(unit) FROM %s)) FROM %s",
				 statement_source(statement, kept), statement_source(statement, needs)));
}

/*
 * "kept" has marks (unit, reason, NULL), in order; "needs" has (unit, other) where the unit can go
 * only if the other does.  Adds the marks that follow, in a new store if need be.
 */
Store *
dependencies_spread(Store *kept, Store *needs)
{
	Store *falling = kept->count > 0 ? in_order(needs, "DESC") : NULL;
	Store *rising;
	Store *all;
	int64 count;
	uint8 *reasons;

	if (falling == NULL || falling->count == 0)
	{
		store_close(falling);
		return kept;
	}
	rising = in_order(needs, "ASC");
	count = greatest_unit(kept, needs) + 1;
	reasons = palloc_extended(count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	while (store_next(kept))
		reasons[DatumGetInt64(kept->row->tts_values[0])] =
			(uint8) DatumGetInt32(kept->row->tts_values[1]);
	while (sweep(falling, reasons) && sweep(rising, reasons))
		;
	store_close(falling);
	store_close(rising);

	all = store_open(kept->desc);
	for (int64 unit = 0; unit < count; unit++)
	{
		if (reasons[unit] != REASON_NONE)
			store_put(all, (Datum[]){Int64GetDatum(unit), Int32GetDatum(reasons[unit]), 0},
					  (bool[]){false, false, true});
	}
	pfree(reasons);
	store_close(kept);
	return all;
}
