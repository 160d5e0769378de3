/*
 * The exact row versions that a statement may touch.
 *
 * A ctid alone repeats across leaves and is reused after a vacuum.  With the heap and the xmin it
 * names one version, which is the one that was judged: a row that has been updated since, even
 * while the statement runs, is no longer picked.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/row_set.h"
#include "plan/leaves.h"

/* Beyond this many leaves, naming their bounds costs more than it prunes. */
#define MAX_BOUNDS 32

PG_FUNCTION_INFO_V1(retention_picked);

void
row_set_add(RowSet *set, const RowId *row, int32 tag)
{
	if (set->count == set->room)
	{
		set->room = Max(set->room * 2, 256);
		set->rows = set->rows == NULL ? palloc(sizeof(RowId) * set->room)
									  : repalloc(set->rows, sizeof(RowId) * set->room);
	}
	set->rows[set->count] = *row;
	set->rows[set->count++].tag = tag;
}

static inline uint64
position(const RowId *row)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(&row->tid) << 16 | row->tid.ip_posid;
}

static inline int
compare_rows(const void *left, const void *right)
{
	const RowId *a = left;
	const RowId *b = right;

	if (a->heap != b->heap)
		return a->heap < b->heap ? -1 : 1;
	return position(a) < position(b) ? -1 : position(a) > position(b);
}

#define ST_SORT sort_rows
#define ST_ELEMENT_TYPE RowId
#define ST_COMPARE(a, b) compare_rows(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Sort the rows by heap, and by their place in it. */
void
row_set_sort(RowSet *set)
{
	sort_rows(set->rows, set->count);
}

/* _retention.picked(set, tableoid, ctid, xmin): the row's tag, or NULL. */
Datum
retention_picked(PG_FUNCTION_ARGS)
{
	const bytea *packed = PG_GETARG_BYTEA_P(0);
	const RowId *rows = (const RowId *) VARDATA(packed);
	size_t count = (VARSIZE(packed) - VARHDRSZ) / sizeof(RowId);
	RowId wanted = {PG_GETARG_OID(1), DatumGetTransactionId(PG_GETARG_DATUM(3)),
					*(ItemPointer) PG_GETARG_POINTER(2), 0};
	size_t *next = fcinfo->flinfo->fn_extra;
	const RowId *found;

	if (next == NULL)
		next = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(size_t));

	/* A scan by ctid comes in the array's order. */
	if (*next < count && compare_rows(&rows[*next], &wanted) == 0)
		found = &rows[*next];
	else
		found = bsearch(&wanted, rows, count, sizeof(RowId), compare_rows);
	if (found == NULL || found->xmin != wanted.xmin)
		PG_RETURN_NULL();
	*next = found - rows + 1;
	PG_RETURN_INT32(found->tag);
}

/*
 * A statement that finds its rows by ctid.  Give the rule if its expressions will be in the
 * statement: a scan by ctid is then not forced if they have subqueries.
 */
Statement *
row_set_statement(const Rule *rule)
{
	Statement *statement = statement_create();

	statement->access = rule != NULL && rule->reads_other_rows ? ACCESS_ANY : ACCESS_TID;
	statement->generic = true;
	return statement;
}

/* Is a statement on the heap itself the same as one through its parent? */
static bool
may_bypass_parent(const Rule *rule, const Table *table, Oid heap)
{
	return !rule->graph->side_effects && !rule->policy->action->updates &&
		   (heap == table->relid ||
			(relation_owned_and_usable(heap) && relation_is_attached(heap, table->relid)));
}

/* Sorts the set, and binds it to a statement from row_set_statement(). */
RowsSql
row_set_sql(Statement *statement, RowSet *set, const Rule *rule, const Table *table)
{
	size_t size = sizeof(RowId) * set->count;
	bytea *packed = palloc(VARHDRSZ + size);
	Datum *tids = palloc(sizeof(Datum) * set->count);
	List *heaps = NIL;
	RowsSql sql = {.table = table->name};
	ArrayType *array;

	row_set_sort(set);
	for (int i = 0; i < set->count; i++)
	{
		tids[i] = PointerGetDatum(&set->rows[i].tid);
		if (i == 0 || set->rows[i].heap != set->rows[i - 1].heap)
			heaps = lappend_oid(heaps, set->rows[i].heap);
	}
	SET_VARSIZE(packed, VARHDRSZ + size);
	if (size > 0)
		memcpy(VARDATA(packed), set->rows, size);
	array =
		construct_array(tids, set->count, TIDOID, sizeof(ItemPointerData), false, TYPALIGN_SHORT);
	pfree(tids);

	sql.tag = psprintf("_retention.picked(%s, t.tableoid, t.ctid, t.xmin)",
					   statement_bind(statement, BYTEAOID, PointerGetDatum(packed)));
	sql.condition =
		psprintf("t.ctid = ANY (%s) AND %s IS NOT NULL",
				 statement_bind(statement, TIDARRAYOID, PointerGetDatum(array)), sql.tag);
	if (list_length(heaps) == 1 && may_bypass_parent(rule, table, linitial_oid(heaps)))
		sql.table = psprintf("ONLY %s", sql_relation(linitial_oid(heaps)));
	else if (list_length(heaps) <= MAX_BOUNDS &&
			 get_rel_relkind(table->relid) == RELKIND_PARTITIONED_TABLE)
		sql.condition = sql_and(sql.condition, leaves_bounds_sql(heaps));
	return sql;
}
