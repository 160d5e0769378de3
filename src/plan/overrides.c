/*
 * The values that single datasets have of their own, by call or from a query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/period.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "plan/key_record.h"
#include "plan/overrides.h"
#include "plan/units.h"

typedef struct Reading
{
	Datum value;
	bool is_text;
	Interval *period;
} Reading;

static Oid
result_type(const Query *query, const char *name)
{
	Oid type = InvalidOid;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (entry->resjunk || strcmp(entry->resname, name) != 0)
			continue;
		if (OidIsValid(type))
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("overrides_from returns column \"%s\" twice", name));
		type = exprType((Node *) entry->expr);
	}
	if (!OidIsValid(type))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("overrides_from does not return column \"%s\"", name),
				errhint("Return the dataset_by columns and expire_after; name them with AS."));
	return type;
}

static bool
is_text(Oid type)
{
	return TypeCategory(getBaseType(type)) == TYPCATEGORY_STRING;
}

static void
check_result(const Rule *rule, const Query *query)
{
	Oid period = result_type(query, "expire_after");
	ListCell *cell;

	if (!is_text(period) && !IsBinaryCoercible(period, INTERVALOID))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("overrides_from returns expire_after as %s, not as interval or text",
				   format_type_be(period)),
			errhint("For a number of days, return \"days * interval '1 day' AS expire_after\"."));
	foreach(cell, rule->dataset)
	{
		const Column *column = lfirst(cell);
		Oid type = result_type(query, column->name);

		if (!can_coerce_type(1, &type, &column->type, COERCION_EXPLICIT))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("overrides_from returns column \"%s\" as %s, which cannot be cast to %s",
						   column->name, format_type_be(type), format_type_be(column->type)));
	}
}

void
overrides_bind(Rule *rule)
{
	const char *sql = policy_text(rule->policy, OPT_OVERRIDES_FROM);
	Query *query;

	if (rule->dataset != NIL)
		rule->overrides = overrides_in_use(rule->policy->name);
	rule->has_overrides = rule->overrides.any || sql != NULL;
	if (sql == NULL)
		return;
	query = expression_check_query("overrides_from", sql);
	check_result(rule, query);
	rule_note(rule, "overrides_from",
			  &(Expression){.node = (Node *) query,
							.fingerprint = fingerprint_of((Node *) query, InvalidOid, sql),
							.users_code = true});
}

static void
read_period(void *arg)
{
	Reading *reading = arg;

	reading->period = reading->is_text ? period_parse(TextDatumGetCString(reading->value))
									   : DatumGetIntervalP(reading->value);
	period_check(reading->period);
}

/*
 * Turn each row's period, its second column, into a cutoff, its first.  A period that cannot be
 * read is left in place, which marks the dataset as unreadable.  So is zero, which applications
 * write to mean "for ever".
 */
static Store *
read_periods(const Rule *rule, Store *typed)
{
	Store *read = store_open(typed->desc);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention periods", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	while (store_next(typed))
	{
		Datum *values = typed->row->tts_values;
		bool *nulls = typed->row->tts_isnull;
		Reading reading = {values[1], TupleDescAttr(typed->desc, 1)->atttypid == TEXTOID, NULL};

		if (!nulls[1] && attempt(read_period, &reading) == NULL &&
			!period_equal(reading.period, &(Interval){0}))
		{
			values[0] = TimestampTzGetDatum(period_before(rule->terms.as_of, reading.period));
			nulls[0] = false;
			nulls[1] = true;
		}
		store_put(read, values, nulls);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return read;
}

static Oid
queried_type(const Store *result, const char *name)
{
	for (int i = 0; i < result->desc->natts; i++)
	{
		if (strcmp(NameStr(TupleDescAttr(result->desc, i)->attname), name) == 0)
			return getBaseType(TupleDescAttr(result->desc, i)->atttypid);
	}
	return InvalidOid;
}

/*
 * A condition that the query's key fits the column exactly, or NULL if none is needed.  A number or
 * a time that the column cannot hold names no dataset, and must not be rounded to one.
 */
static char *
key_fits_sql(const Store *result, const Column *column, const char *cast)
{
	Oid from = queried_type(result, column->name);
	Oid to = getBaseType(column->type);
	int bits = to == INT2OID ? 15 : to == INT4OID ? 31 : to == INT8OID ? 63 : 0;
	char *key = column_sql("q", column);

	if (bits > 0 && from != to && time_type_is_number(from))
		return psprintf(
			"(%s IS NULL OR (%s::numeric = trunc(%s::numeric) AND abs(%s::numeric + 0.5) < 2::numeric ^ %d))",
			key, key, key, key, bits);
	if (to == DATEOID && from != to && time_type_is_native(from))
		return psprintf("%s IS NOT DISTINCT FROM %s", key, cast);
	return NULL;
}

/*
 * Run overrides_from.  Returns the cutoff, the period if it is unreadable, and the dataset's key.
 */
static Store *
query_periods(const Rule *rule)
{
	Store *result = statement_store_user_query(policy_text(rule->policy, OPT_OVERRIDES_FROM));
	Statement *statement = statement_create();
	List *keys = NIL;
	bool as_text = is_text(queried_type(result, "expire_after"));
	char *fits = NULL;
	Store *typed;
	Store *read;
	ListCell *cell;

	foreach(cell, rule->dataset)
	{
		const Column *column = lfirst(cell);
		char *cast =
			psprintf("CAST(q.%s AS %s)", column->quoted, sql_type(getBaseType(column->type), -1));

		fits = sql_and(fits, key_fits_sql(result, column, cast));
		keys = lappend(keys, psprintf("%s AS k%d", sql_collate(cast, column->collation),
									  foreach_current_index(cell) + 1));
	}
	typed = statement_store(
		statement,
		psprintf("SELECT NULL::timestamptz AS cutoff, q.expire_after::%s AS period, %s FROM %s q%s",
				 as_text ? "text" : "interval", strings_join(keys, ", "),
				 statement_source(statement, result), sql_where(fits)));
	store_close(result);
	read = read_periods(rule, typed);
	store_close(typed);
	return read;
}

/*
 * A row for each dataset that has values of its own, in the order of its key.  A value that was
 * set by call wins.  Two different values, from keys that are spelt differently or from two rows
 * of the query, are unreadable.
 */
Store *
overrides_resolve(const Rule *rule)
{
	Statement *statement = statement_create();
	Store *called = overrides_store(rule->policy->name);
	Store *queried = policy_has(rule->policy, OPT_OVERRIDES_FROM) ? query_periods(rule) : NULL;
	List *values;
	char *record = key_record_sql("o.dataset_key", rule->dataset, &values);
	char *keys = units_key_names(rule->dataset);
	char *all =
		psprintf("SELECT o.keep_last, %s - o.expire_after, o.forever, NULL::timestamptz, false, "
				 "%s FROM %s o, %s",
				 sql_time(rule->terms.as_of), strings_join(values, ", "),
				 statement_source(statement, called), record);
	Store *resolved;

	if (queried != NULL)
		all = psprintf("%s UNION ALL SELECT NULL, NULL, NULL, coalesce(cutoff, '-infinity'), "
					   "period IS NOT NULL, %s FROM %s",
					   all, keys, statement_source(statement, queried));
	resolved = key_query(
		rule, "an override", statement,
		psprintf(
			"SELECT max(keep) AS keep_last, "
			"coalesce(min(called), nullif(min(queried), '-infinity')) AS cutoff, "
			"bool_or(forever) AS forever, CASE WHEN min(called) IS NULL "
			"THEN bool_or(unreadable) OR min(queried) <> max(queried) "
			"ELSE min(called) <> max(called) END AS unreadable, "
			"bool_or(unreadable OR queried > '-infinity') IS TRUE AS queried, %s "
			"FROM (%s) a (keep, called, forever, queried, unreadable, %s) GROUP BY %s ORDER BY %s",
			keys, all, keys, keys, keys));
	store_close(called);
	store_close(queried);
	return resolved;
}
