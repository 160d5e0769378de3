/*
 * Units and their verdicts, and the store that holds them.
 */
#ifndef RETENTION_UNITS_H
#define RETENTION_UNITS_H

#include "storage/itemptr.h"

#include "base/statement.h"
#include "plan/rule.h"

/* Where several apply, the first counts. */
typedef enum Reason
{
	REASON_NONE,
	REASON_UNDATED,
	REASON_FUTURE,
	REASON_FOREVER,
	REASON_UNREADABLE,
	REASON_NOT_EXPIRED,
	REASON_KEEP_LAST,
	REASON_KEEP_IF,
	REASON_HOLD,
	REASON_REFERENCED,
	REASON_LEAF_WAITS,
	REASON_ARCHIVED,
	REASON_REFUSED,
	REASON_LOCKED, /* only a batch finds these three */
	REASON_CHANGED,
	REASON_DEFERRED, /* it must wait for rows that come later in the pass */

	/* The unit is due. */
	REASON_EXPIRE_AFTER,
	REASON_EXPORT_ONLY,
	REASON_EXPIRE_IF,
	REASON_MAX_TOTAL_ROWS,
	REASON_NOT_KEPT,
	REASON_COUNT
} Reason;

#define REASON_FIRST_DUE REASON_EXPIRE_AFTER
#define reason_is_due(reason) ((reason) >= REASON_FIRST_DUE)

extern const char *const reason_names[REASON_COUNT];
extern bool reason_is_skip(Reason reason);

/* One version of one row.  It stays valid across commits, until its heap is rewritten. */
typedef struct RowId
{
	Oid heap;
	TransactionId xmin;
	ItemPointerData tid;
	int32 tag; /* for its user */
} RowId;

/* From three columns: tableoid, xmin and ctid. */
static inline RowId
row_id_read(const Datum *values)
{
	return (RowId){DatumGetObjectId(values[0]), DatumGetTransactionId(values[1]),
				   *(ItemPointer) DatumGetPointer(values[2]), 0};
}

#define UNKNOWN_ROWS (-1)

typedef struct Unit
{
	int64 number; /* units are applied in this order */
	Reason reason;
	Reason kept_by; /* for the size rule: what would keep it, were it expired */
	int64 rows;
	bool dated;
	TimestampTz time;
	int64 dataset; /* its dataset's number */
	bool newest;   /* of its dataset */
	int32 nulls;   /* a bit for each key that is NULL */
	int64 run;	   /* its stored run, or 0 */
	bool started;  /* an earlier pass has removed part of it, under a verdict that stands */
	RowId row;	   /* if it is a row */
} Unit;

/* The columns of a store of units, named in units.c.  The keys k1, k2, ... follow. */
enum
{
	UNIT_NUMBER,
	UNIT_REASON,
	UNIT_KEPT_BY,
	UNIT_ROWS,
	UNIT_TIME,
	UNIT_DATASET,
	UNIT_NEWEST,
	UNIT_NULLS,
	UNIT_RUN,
	UNIT_STARTED,
	UNIT_HEAP,
	UNIT_XMIN,
	UNIT_TID,
	UNIT_KEYS
};

#define MAX_UNIT_KEYS (2 * MAX_KEY_COLUMNS + 1)

extern Store *units_open(const List *keys);
extern void units_put(Store *units, const Unit *unit, const Datum *keys, const bool *nulls);
extern void units_read(TupleTableSlot *row, Unit *unit);
extern Store *units_mark(Store *units, Store *marks);
extern Store *units_by_time(Store *units);
extern Store *units_in_order(Store *units, Store *order);

extern List *units_key_values(const char *alias, int first, int count);
extern char *units_key_names(const List *columns);
extern char *units_due_sql(void);
extern char *units_keys_sql(const Rule *rule);
extern char *units_as_rows_sql(const Rule *rule, const char *source);
extern char *units_match_sql(const List *columns, int nulls);
extern char *units_constant_key_sql(const List *columns, const TupleTableSlot *row, int first);
extern char *units_join_sql(const Rule *rule, const List *patterns, const char *list,
							const char *source, const char *table, const char *condition);

extern uint32 row_weight(TransactionId xmin);

#endif
