/*
 * retention_suggest(): a policy for each table that has none, from the catalogs and statistics.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "base/column.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "policy/time_guess.h"
#include "metadata/private.h"

PG_FUNCTION_INFO_V1(retention_suggest);

/*
 * The tables to suggest policies for.  A table's figures include its children, as its policy would.
 */
static const char *const tables_sql =
	"SELECT c.oid, c.relname::text, c.relnatts::integer, c.relhassubclass, "
	"  CASE WHEN c.relkind = 'r' AND c.relhassubclass THEN "
	"    (WITH RECURSIVE family (id) AS (SELECT c.oid UNION "
	"       SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id) "
	"     SELECT sum(_retention.total_bytes(id))::bigint FROM family) "
	"  ELSE _retention.total_bytes(c.oid) END AS bytes, "
	"  ARRAY(SELECT attname::text FROM pg_index "
	"        JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] "
	"        WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL), "
	"  k.partattrs[0]::integer, format('%I.%I', n.nspname, c.relname), "
	"  concat(nullif(n.nspname, 'public') || '.', c.relname) "
	"FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
	"LEFT JOIN pg_partitioned_table k ON k.partrelid = c.oid AND k.partstrat = 'r' "
	"WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND NOT c.relispartition "
	"  AND c.oid >= 16384 AND n.nspname <> 'information_schema' "
	"  AND pg_has_role($1, c.relowner, 'USAGE') "
	"  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass "
	"                  AND objid = c.oid AND deptype = 'e') "
	"  AND c.oid NOT IN (SELECT id FROM _retention.reached) "
	"ORDER BY bytes DESC, c.relname, c.oid";

enum
{
	TABLE_OID,
	TABLE_NAME,
	TABLE_COLUMNS,
	TABLE_HAS_CHILDREN,
	TABLE_BYTES,
	TABLE_INDEXED,
	TABLE_RANGE_KEY,
	TABLE_SQL_NAME,
	TABLE_POLICY_NAME
};

enum
{
	OUT_RELATION,
	OUT_TOTAL_BYTES,
	OUT_ROW_ESTIMATE,
	OUT_TIME_COLUMN,
	OUT_TIME_FORMAT,
	OUT_OLDEST,
	OUT_INDEXED,
	OUT_DUE_ROWS,
	OUT_DUE_BYTES,
	OUT_CALL,
	OUT_COUNT
};

typedef struct Survey
{
	Rows *tables;
	TimestampTz cutoff;
	char *period;		/* as a literal */
	char *function;		/* retention_add_policy, with its schema */
	List *policy_names; /* that are taken */
} Survey;

typedef struct Suggestion
{
	Datum values[OUT_COUNT];
	bool nulls[OUT_COUNT];
} Suggestion;

static void
put(Suggestion *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/* May the caller see the table's statistics?  The rule is the one that pg_stats applies. */
static bool
may_see_statistics(Oid relid)
{
	bool missing = false;

	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* The sum of the heaps' row estimates.  Negative if none has been vacuumed or analyzed. */
static double
row_estimate(const List *heaps)
{
	double total = heaps == NIL ? 0 : -1;
	ListCell *cell;

	foreach(cell, heaps)
	{
		double rows = heap_row_estimate(lfirst_oid(cell));

		if (rows >= 0)
			total = Max(total, 0) + rows;
	}
	return total;
}

/*
 * The call's "name" argument, or "" if the usual name is free.  It may be taken, because a policy
 * keeps its name when its table is renamed.
 */
static char *
name_argument(const Survey *survey, const char *usual)
{
	const char *name = usual;

	for (int number = 2; strings_contain(survey->policy_names, name); number++)
		name = psprintf("%s_%d", usual, number);
	return name == usual ? "" : psprintf(", name => %s", quote_literal_cstr(name));
}

static char *
call_sql(const Survey *survey, int i, const TimeGuess *guess)
{
	const char *format = guess->format->name;

	return psprintf("SELECT %s(%s, time_column => %s%s, expire_after => %s%s, paused => true);",
					survey->function,
					quote_literal_cstr(rows_text(survey->tables, i, TABLE_SQL_NAME)),
					quote_literal_cstr(column_spelling(guess->column)),
					format != NULL ? psprintf(", time_format => '%s'", format) : "", survey->period,
					name_argument(survey, rows_text(survey->tables, i, TABLE_POLICY_NAME)));
}

static void
put_guess(Suggestion *row, const TimeGuess *guess, double rows, int64 bytes)
{
	const TimeSpread *spread = &guess->spread;
	double share = spread->rows > 0 ? Min(spread->due / spread->rows, 1) : 0;

	put(row, OUT_TIME_COLUMN, CStringGetTextDatum(column_spelling(guess->column)));
	if (guess->format->name != NULL)
		put(row, OUT_TIME_FORMAT, CStringGetTextDatum(guess->format->name));
	if (spread->dated > 0)
		put(row, OUT_OLDEST, TimestampTzGetDatum(spread->oldest));
	put(row, OUT_INDEXED, BoolGetDatum(guess->indexed));
	if (spread->rows <= 0 && rows != 0)
		return;
	put(row, OUT_DUE_ROWS, Int64GetDatum(llround(share * rows)));
	put(row, OUT_DUE_BYTES, Int64GetDatum(llround(share * (double) bytes)));
}

static void
suggest(FunctionCallInfo fcinfo, const Survey *survey, int i)
{
	const Rows *tables = survey->tables;
	Oid relid = rows_oid(tables, i, TABLE_OID);
	List *heaps =
		rows_bool(tables, i, TABLE_HAS_CHILDREN) ? relation_heaps(relid) : list_make1_oid(relid);
	TimeGuess guess = time_guess(&(GuessTable){
		.relid = relid,
		.name = rows_text(tables, i, TABLE_NAME),
		.column_count = (int) rows_int(tables, i, TABLE_COLUMNS),
		.heaps = may_see_statistics(relid) ? heaps : NIL,
		.indexed = rows_text_list(tables, i, TABLE_INDEXED),
		.range_key = (int) rows_int(tables, i, TABLE_RANGE_KEY),
		.cutoff = survey->cutoff,
	});
	int64 bytes = rows_int(tables, i, TABLE_BYTES);
	double rows = bytes == 0 ? Max(row_estimate(heaps), 0) : row_estimate(heaps);
	Suggestion row;

	/* It may have been dropped since it was listed. */
	if (get_rel_name(relid) == NULL)
		return;
	memset(row.nulls, true, sizeof(row.nulls));
	put(&row, OUT_RELATION, ObjectIdGetDatum(relid));
	put(&row, OUT_TOTAL_BYTES, Int64GetDatum(bytes));
	if (rows >= 0)
		put(&row, OUT_ROW_ESTIMATE, Int64GetDatum(llround(rows)));
	if (guess.column != NULL)
	{
		put_guess(&row, &guess, rows, bytes);
		put(&row, OUT_CALL, CStringGetTextDatum(call_sql(survey, i, &guess)));
	}
	srf_put(fcinfo, row.values, row.nulls);
}

Datum
retention_suggest(PG_FUNCTION_ARGS)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention suggest", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	Survey survey;

	argument_require(fcinfo, 0, "expire_after");
	survey = (Survey){
		.tables = catalog_query(tables_sql, "o", GetUserId()),
		.cutoff = period_before(GetCurrentStatementStartTimestamp(), PG_GETARG_INTERVAL_P(0)),
		.period = quote_literal_cstr(period_text(PG_GETARG_INTERVAL_P(0))),
		.function = psprintf("%s.retention_add_policy", extension_schema()),
		.policy_names = rows_texts(catalog_query("SELECT name FROM _retention.policy", ""), 0),
	};
	srf_begin(fcinfo);
	caller = MemoryContextSwitchTo(scratch);
	for (int i = 0; i < survey.tables->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		suggest(fcinfo, &survey, i);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return (Datum) 0;
}
