/*
 * retention_preview: the plan of a pass, shown instead of applied.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/apply.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "exec/row_engine.h"
#include "metadata/hold.h"
#include "plan/label.h"
#include "plan/ttl.h"

enum
{
	SHOWN_DATASET_KEY,
	SHOWN_PARTITION_KEY,
	SHOWN_TIME,
	SHOWN_ROWS,
	SHOWN_VERDICT,
	SHOWN_REASON,
	SHOWN_COUNT
};

PG_FUNCTION_INFO_V1(retention_preview);

/* Return a row, whose columns before the verdict the caller has filled in. */
static void
put_verdict(FunctionCallInfo fcinfo, const Rule *rule, Reason reason, Datum *values, bool *nulls)
{
	values[SHOWN_VERDICT] =
		CStringGetTextDatum(reason_is_due(reason) ? rule->policy->action->name : "keep");
	values[SHOWN_REASON] = CStringGetTextDatum(reason_names[reason]);
	srf_put(fcinfo, values, nulls);
	pfree(DatumGetPointer(values[SHOWN_VERDICT]));
	pfree(DatumGetPointer(values[SHOWN_REASON]));
}

/* A row for each reason, with the time of its newest row. */
static void
show_rows(FunctionCallInfo fcinfo, const Rule *rule, PassPlan *plan)
{
	tally_merge(&plan->tally[REASON_FOREVER], &plan->tally[REASON_UNREADABLE]);
	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
	{
		const Tally *tally = &plan->tally[reason];
		Datum values[SHOWN_COUNT] = {[SHOWN_TIME] = TimestampTzGetDatum(tally->newest),
									 [SHOWN_ROWS] = Int64GetDatum(tally->rows)};
		bool nulls[SHOWN_COUNT] = {true, true, !tally->dated};

		if (tally->units > 0 && reason != REASON_UNREADABLE)
			put_verdict(fcinfo, rule, reason, values, nulls);
	}
}

static void
show_partitions(FunctionCallInfo fcinfo, const Rule *rule, const PassPlan *plan)
{
	Statement *statement = statement_create();
	Store *shown = statement_store(
		statement,
		psprintf("SELECT %s, u.time, u.rows, u.reason FROM %s u ORDER BY u.dataset, u.number",
				 units_keys_sql(rule), statement_source(statement, plan->units)));

	while (store_next(shown))
	{
		Datum values[SHOWN_COUNT];
		bool nulls[SHOWN_COUNT] = {false};

		memcpy(values, shown->row->tts_values, sizeof(Datum) * SHOWN_VERDICT);
		memcpy(nulls, shown->row->tts_isnull, sizeof(bool) * SHOWN_VERDICT);
		put_verdict(fcinfo, rule, DatumGetInt32(shown->row->tts_values[SHOWN_VERDICT]), values,
					nulls);
	}
}

/* A row for each table and leaf of a TTL, with the start of its clock. */
static void
show_tables(Work *work, void *fcinfo)
{
	List *holds = holds_in_force();
	ListCell *cell;

	foreach(cell, ttl_tables(work->rule->policy))
	{
		TtlTable *table = lfirst(cell);
		Datum values[SHOWN_COUNT] = {[SHOWN_TIME] = TimestampTzGetDatum(table->started_at)};
		bool nulls[SHOWN_COUNT] = {[SHOWN_DATASET_KEY] = true};

		ttl_foresee(work->rule, holds, table);
		if (table->reason == REASON_CHANGED)
			continue;
		values[SHOWN_PARTITION_KEY] = DirectFunctionCall1(
			jsonb_in, CStringGetDatum(psprintf("{\"relation\": %s}",
											   string_as_json(sql_relation(table->relid)))));
		values[SHOWN_ROWS] = Int64GetDatum(table->rows);
		put_verdict(fcinfo, work->rule, table->reason, values, nulls);
	}
}

static void
show(Work *work, void *fcinfo)
{
	PassPlan *plan;

	if (label_check(work->rule->policy))
		return;
	plan = row_engine_plan(work->rule, PLAN_TO_PREVIEW, false);
	if (plan->stopped != NULL)
		ereport(NOTICE, errmsg("a pass would stop and change nothing: %s", plan->stopped));
	if (work->rule->partition == NIL)
		show_rows(fcinfo, work->rule, plan);
	else
		show_partitions(fcinfo, work->rule, plan);
}

Datum
retention_preview(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require(argument_required_text(fcinfo, 0, "policy"));
	PassRequest request = PASS_REQUEST_DEFAULTS;

	request.as_of = argument_as_of(fcinfo, 1);
	srf_begin(fcinfo);
	(void) pass_read(policy, &request, policy_is_ttl(policy) ? show_tables : show, fcinfo);
	return (Datum) 0;
}
