/*
 * Stored overrides.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "metadata/override.h"
#include "metadata/private.h"

#define SELECT_OVERRIDES                                                                           \
	"SELECT dataset_key, keep_last, expire_after, forever FROM _retention.override WHERE policy = $1"

#define ANY_OVERRIDE "EXISTS (SELECT FROM _retention.override WHERE policy = $1"

OverrideUse
overrides_in_use(const char *policy)
{
	Rows *rows =
		catalog_query("SELECT " ANY_OVERRIDE "), " ANY_OVERRIDE
					  " AND expire_after IS NOT NULL), " ANY_OVERRIDE " AND keep_last > 0)",
					  "t", policy);

	return (OverrideUse){rows_bool(rows, 0, 0), rows_bool(rows, 0, 1), rows_bool(rows, 0, 2)};
}

/* Is there an override without a period whose keep_last is 0 (if "lifted") or above 0 (if not)? */
bool
overrides_count_alone(const char *policy, bool lifted)
{
	return rows_bool(catalog_query("SELECT " ANY_OVERRIDE
								   " AND (keep_last = 0) = $2 AND expire_after IS NULL)",
								   "tb", policy, lifted),
					 0, 0);
}

static Override *
read_override(const Rows *rows, int i)
{
	Override *override = palloc(sizeof(Override));
	bool inherits;
	Datum period = rows_datum(rows, i, 2, &inherits);

	override->dataset = rows_text(rows, i, 0);
	override->keep_last = rows_null(rows, i, 1) ? INHERIT_KEEP_LAST : (int) rows_int(rows, i, 1);
	override->expire_after = inherits ? NULL : DatumGetIntervalP(period);
	override->forever = rows_bool(rows, i, 3);
	return override;
}

List *
overrides_load(const char *policy)
{
	Rows *rows = catalog_query(SELECT_OVERRIDES " ORDER BY dataset_key", "t", policy);
	List *list = NIL;

	for (int i = 0; i < rows->count; i++)
		list = lappend(list, read_override(rows, i));
	return list;
}

/* NULL if the dataset has none. */
Override *
override_find(const char *policy, const char *dataset)
{
	Rows *rows = catalog_query(SELECT_OVERRIDES " AND _retention.key_digest(dataset_key, '{}') = "
												"_retention.key_digest($2::jsonb, '{}')",
							   "tt", policy, dataset);

	return rows->count > 0 ? read_override(rows, 0) : NULL;
}

/* Columns: dataset_key, keep_last, expire_after, forever. */
Store *
overrides_store(const char *policy)
{
	return catalog_store(SELECT_OVERRIDES, "t", policy);
}

/* Insert or update an override.  False if it was there already, with the same values. */
bool
override_save(const char *policy, const Override *override)
{
	return catalog_query("INSERT INTO _retention.override AS o "
						 "(policy, dataset_key, keep_last, expire_after, forever) "
						 "VALUES ($1, $2::jsonb, nullif($3, -1), $4, $5) "
						 "ON CONFLICT (policy, _retention.key_digest(dataset_key, '{}')) DO UPDATE "
						 "SET (keep_last, expire_after, forever) = (excluded.keep_last, $4, $5) "
						 "WHERE (o.keep_last, o.expire_after::text, o.forever) IS DISTINCT FROM "
						 "(excluded.keep_last, $4::text, $5)",
						 "ttnpb", policy, override->dataset, override->keep_last,
						 override->expire_after, override->forever)
			   ->processed > 0;
}

/* Delete the dataset's override and return it; NULL if there was none. */
Override *
override_delete(const char *policy, const char *dataset)
{
	Rows *rows = catalog_query(
		"DELETE FROM _retention.override WHERE policy = $1 AND dataset_key = $2::jsonb "
		"RETURNING dataset_key, keep_last, expire_after, forever",
		"tt", policy, dataset);

	return rows->count > 0 ? read_override(rows, 0) : NULL;
}
