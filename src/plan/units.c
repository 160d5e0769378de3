/*
 * Units and their verdicts, and the store that holds them.  In SQL, a unit is "u".
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "base/sqltext.h"
#include "plan/rule_sql.h"
#include "plan/units.h"

const char *const reason_names[REASON_COUNT] = {
	[REASON_UNDATED] = "undated",		  [REASON_FUTURE] = "far future",
	[REASON_FOREVER] = "override",		  [REASON_UNREADABLE] = "override",
	[REASON_NOT_EXPIRED] = "not expired", [REASON_KEEP_LAST] = "keep_last",
	[REASON_KEEP_IF] = "keep_if",		  [REASON_HOLD] = "hold",
	[REASON_REFERENCED] = "referenced",	  [REASON_LEAF_WAITS] = "leaf waits",
	[REASON_ARCHIVED] = "archived",		  [REASON_REFUSED] = "refused",
	[REASON_LOCKED] = "locked",			  [REASON_CHANGED] = "changed",
	[REASON_DEFERRED] = "referenced",	  [REASON_EXPIRE_AFTER] = "expire_after",
	[REASON_EXPORT_ONLY] = "export_only", [REASON_MAX_TOTAL_ROWS] = "max_total_rows",
	[REASON_NOT_KEPT] = "not kept",		  [REASON_EXPIRE_IF] = "expire_if",
};

static const struct
{
	const char *name;
	Oid type;
} fields[UNIT_KEYS] = {
	{"number", INT8OID},	  {"reason", INT4OID},	{"kept_by", INT4OID}, {"rows", INT8OID},
	{"time", TIMESTAMPTZOID}, {"dataset", INT8OID}, {"newest", BOOLOID},  {"nulls", INT4OID},
	{"run", INT8OID},		  {"started", BOOLOID}, {"heap", OIDOID},	  {"version", XIDOID},
	{"tid", TIDOID},
};

PG_FUNCTION_INFO_V1(retention_row_weight);

/* Do the rows that stay for this reason count in skipped_count? */
bool
reason_is_skip(Reason reason)
{
	return reason == REASON_UNDATED || reason == REASON_FUTURE || reason == REASON_UNREADABLE ||
		   reason == REASON_HOLD || reason == REASON_REFERENCED || reason == REASON_REFUSED ||
		   reason == REASON_LOCKED;
}

/* Open an empty store of units.  "keys" is a list of Column. */
Store *
units_open(const List *keys)
{
	TupleDesc desc = CreateTemplateTupleDesc(UNIT_KEYS + list_length(keys));
	AttrNumber number = 0;
	ListCell *cell;

	for (int i = 0; i < UNIT_KEYS; i++)
		TupleDescInitEntry(desc, ++number, fields[i].name, fields[i].type, -1, 0);
	foreach(cell, keys)
	{
		const Column *column = lfirst(cell);

		number++;
		TupleDescInitEntry(desc, number, psprintf("k%d", number - UNIT_KEYS), column->type, -1, 0);
		TupleDescInitEntryCollation(desc, number, column->collation);
	}
	return store_open(desc);
}

void
units_put(Store *units, const Unit *unit, const Datum *keys, const bool *nulls)
{
	int count = units->desc->natts - UNIT_KEYS;
	bool no_row = !OidIsValid(unit->row.heap);
	Datum values[UNIT_KEYS + MAX_UNIT_KEYS];
	bool isnull[UNIT_KEYS + MAX_UNIT_KEYS];

	memset(isnull, 0, UNIT_KEYS);
	values[UNIT_NUMBER] = Int64GetDatum(unit->number);
	values[UNIT_REASON] = Int32GetDatum(unit->reason);
	values[UNIT_KEPT_BY] = Int32GetDatum(unit->kept_by);
	values[UNIT_ROWS] = Int64GetDatum(unit->rows);
	values[UNIT_TIME] = TimestampTzGetDatum(unit->time);
	values[UNIT_DATASET] = Int64GetDatum(unit->dataset);
	values[UNIT_NEWEST] = BoolGetDatum(unit->newest);
	values[UNIT_NULLS] = Int32GetDatum(unit->nulls);
	values[UNIT_RUN] = Int64GetDatum(unit->run);
	values[UNIT_STARTED] = BoolGetDatum(unit->started);
	values[UNIT_HEAP] = ObjectIdGetDatum(unit->row.heap);
	values[UNIT_XMIN] = TransactionIdGetDatum(unit->row.xmin);
	values[UNIT_TID] = PointerGetDatum(&unit->row.tid);
	isnull[UNIT_ROWS] = unit->rows == UNKNOWN_ROWS;
	isnull[UNIT_TIME] = !unit->dated;
	isnull[UNIT_RUN] = unit->run == 0;
	isnull[UNIT_HEAP] = isnull[UNIT_XMIN] = isnull[UNIT_TID] = no_row;
	memcpy(values + UNIT_KEYS, keys, count * sizeof(Datum));
	memcpy(isnull + UNIT_KEYS, nulls, count * sizeof(bool));
	store_put(units, values, isnull);
}

void
units_read(TupleTableSlot *row, Unit *unit)
{
	const Datum *values = row->tts_values;
	const bool *nulls = row->tts_isnull;

	*unit = (Unit){
		.number = DatumGetInt64(values[UNIT_NUMBER]),
		.reason = DatumGetInt32(values[UNIT_REASON]),
		.kept_by = DatumGetInt32(values[UNIT_KEPT_BY]),
		.rows = nulls[UNIT_ROWS] ? UNKNOWN_ROWS : DatumGetInt64(values[UNIT_ROWS]),
		.dated = !nulls[UNIT_TIME],
		.time = nulls[UNIT_TIME] ? 0 : DatumGetTimestampTz(values[UNIT_TIME]),
		.dataset = DatumGetInt64(values[UNIT_DATASET]),
		.newest = DatumGetBool(values[UNIT_NEWEST]),
		.nulls = DatumGetInt32(values[UNIT_NULLS]),
		.run = nulls[UNIT_RUN] ? 0 : DatumGetInt64(values[UNIT_RUN]),
		.started = DatumGetBool(values[UNIT_STARTED]),
	};
	if (!nulls[UNIT_HEAP])
		unit->row = row_id_read(values + UNIT_HEAP);
}

/*
 * Apply marks (number, reason, rows), which are in order of number; NULL leaves a value alone.
 * Closes "marks", and returns the units, in a new store if there was any mark.
 *
 * If a mark would keep a unit that has not expired, its reason goes to "kept_by", for the size
 * rule.
 */
Store *
units_mark(Store *units, Store *marks)
{
	const Datum *mark = marks->row->tts_values;
	const bool *unmarked = marks->row->tts_isnull;
	bool more = store_next(marks);
	Store *marked = more ? store_open(units->desc) : units;

	store_rewind(units);
	while (marked != units && store_next(units))
	{
		Unit unit;

		units_read(units->row, &unit);
		if (more && DatumGetInt64(mark[0]) == unit.number)
		{
			Reason reason = unmarked[1] ? unit.reason : (Reason) DatumGetInt32(mark[1]);

			if (unit.reason != REASON_NOT_EXPIRED || reason_is_due(reason) ||
				unit.kept_by != REASON_NONE)
				unit.reason = reason;
			else if (reason != unit.reason)
				unit.kept_by = reason;
			if (!unmarked[2])
				unit.rows = DatumGetInt64(mark[2]);
			more = store_next(marks);
		}
		units_put(marked, &unit, units->row->tts_values + UNIT_KEYS,
				  units->row->tts_isnull + UNIT_KEYS);
	}
	if (marked != units)
		store_close(units);
	store_close(marks);
	return marked;
}

/*
 * Give the units new numbers, and sort them by those.  "number" is an expression over "u" and
 * "join".  Closes the store, and returns a new one.
 */
static Store *
renumber(Statement *statement, Store *units, const char *number, const char *join)
{
	List *columns = NIL;
	Store *sorted;

	for (int i = UNIT_NUMBER + 1; i < units->desc->natts; i++)
		columns =
			lappend(columns, psprintf("u.%s", NameStr(TupleDescAttr(units->desc, i)->attname)));
	sorted = statement_store(statement, psprintf("SELECT %s AS number, %s FROM %s u %s ORDER BY 1",
												 number, strings_join(columns, ", "),
												 statement_source(statement, units), join));
	store_close(units);
	return sorted;
}

/* Renumber them oldest first across datasets.  Closes the store, and returns the new one. */
Store *
units_by_time(Store *units)
{
	return renumber(statement_create(), units, "row_number() OVER (ORDER BY u.time, u.number)", "");
}

/* Renumber the units by rows (old, new).  Closes the store, and returns the new one. */
Store *
units_in_order(Store *units, Store *order)
{
	Statement *statement = statement_create();

	return renumber(statement, units, "o.new",
					psprintf("JOIN %s o ON o.old = u.number", statement_source(statement, order)));
}

/* "alias.k3", "alias.k4", ...; "first" counts from 0. */
List *
units_key_values(const char *alias, int first, int count)
{
	List *values = NIL;

	for (int i = first; i < first + count; i++)
		values = lappend(values, psprintf("%s.k%d", alias, i + 1));
	return values;
}

/* "k1, k2, ...", one for each column. */
char *
units_key_names(const List *columns)
{
	List *names = NIL;

	for (int i = 1; i <= list_length(columns); i++)
		names = lappend(names, psprintf("k%d", i));
	return strings_join(names, ", ");
}

char *
units_due_sql(void)
{
	return psprintf("u.reason >= %d", REASON_FIRST_DUE);
}

/* The columns dataset_key and partition_key of a partition "u". */
char *
units_keys_sql(const Rule *rule)
{
	int split = list_length(rule->dataset);

	return psprintf(
		"%s AS dataset_key, %s AS partition_key",
		rule_sql_key_object(rule->dataset, units_key_values("u", 0, split)),
		rule_sql_key_object(rule->partition,
							units_key_values("u", split, list_length(rule->partition))));
}

/* A FROM list of the partitions "u" in "source", each with a row "t" that has just its key. */
char *
units_as_rows_sql(const Rule *rule, const char *source)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, rule->keys)
		columns = lappend(columns, psprintf("u.k%d AS %s", foreach_current_index(cell) + 1,
											((Column *) lfirst(cell))->quoted));
	return psprintf("%s u, LATERAL (SELECT %s) t", source, strings_join(columns, ", "));
}

/*
 * A condition that "t" has the key of "u".  "nulls" has a bit for each column in which that is
 * NULL.
 */
char *
units_match_sql(const List *columns, int nulls)
{
	char *match = NULL;
	ListCell *cell;

	foreach(cell, columns)
	{
		int i = foreach_current_index(cell);

		match = sql_and(match, column_has_sql(lfirst(cell), ((uint32) nulls >> i & 1)
																? NULL
																: psprintf("u.k%d", i + 1)));
	}
	return match;
}

/*
 * A condition that "t" has, in these columns, the values that "row" has from column "first" on.
 * They are written as constants, so that it can be sent to another server.  NULL without columns.
 */
char *
units_constant_key_sql(const List *columns, const TupleTableSlot *row, int first)
{
	char *match = NULL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);
		int place = first + foreach_current_index(cell);

		match = sql_and(
			match, column_has_sql(column, row->tts_isnull[place]
											  ? NULL
											  : sql_literal(row->tts_values[place], column->type)));
	}
	return match;
}

/*
 * A query for "list" over the units "u" in "source" and their rows "t" in "table".
 *
 * IS NOT DISTINCT FROM can use neither an index nor a hash, so there is one branch for each
 * pattern of NULLs that occurs among the keys.
 */
char *
units_join_sql(const Rule *rule, const List *patterns, const char *list, const char *source,
			   const char *table, const char *condition)
{
	List *branches = NIL;
	ListCell *cell;

	if (rule->partition == NIL)
		return psprintf(
			"SELECT %s FROM %s u JOIN %s t ON t.ctid = u.tid AND t.tableoid = u.heap AND "
			"t.xmin = u.version%s",
			list, source, table, sql_where(condition));
	foreach(cell, patterns != NIL ? patterns : list_make1_int(0))
	{
		char *pattern =
			list_length(patterns) > 1 ? psprintf("u.nulls = %d", lfirst_int(cell)) : NULL;

		branches = lappend(
			branches,
			psprintf("SELECT %s FROM %s u JOIN %s t ON %s%s", list, source, table,
					 units_match_sql(rule->keys, lfirst_int(cell)),
					 sql_where(sql_and(sql_and(pattern, rule_sql_scope(rule)), condition))));
	}
	return strings_join(branches, " UNION ALL ");
}

/*
 * A positive hash of a row's xmin.  The sum over a partition is its checksum, which changes when a
 * row of it is written or deleted.
 */
uint32
row_weight(TransactionId xmin)
{
	return (murmurhash32(xmin) >> 2) + 1;
}

Datum
retention_row_weight(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32((int32) row_weight(DatumGetTransactionId(PG_GETARG_DATUM(0))));
}
