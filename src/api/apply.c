/*
 * retention_apply and retention_apply_batched.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/apply.h"
#include "base/attempt.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqlstate.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/pattern.h"
#include "metadata/prune.h"
#include "metadata/schedule.h"
#include "metadata/standing.h"
#include "metadata/undo_chunk.h"
#include "policy/template.h"

typedef struct Application
{
	const Policy *policy;
	const PassRequest *request;
	bool dry_run;
	PassRecord *record;
} Application;

PG_FUNCTION_INFO_V1(retention_apply);
PG_FUNCTION_INFO_V1(retention_apply_batched);

TimestampTz
argument_as_of(FunctionCallInfo fcinfo, int position)
{
	if (PG_ARGISNULL(position))
		return NO_TIME;
	if (TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMPTZ(position)))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("as_of must be finite"));
	return PG_GETARG_TIMESTAMPTZ(position);
}

/* as_of is at "position", and row_limit follows it. */
static PassRequest
read_request(FunctionCallInfo fcinfo, const char *name, int position)
{
	PassRequest request = PASS_REQUEST_DEFAULTS;

	request.named = !pattern_is_meant(name);
	request.unattended = !request.named;
	request.as_of = argument_as_of(fcinfo, position);
	if (PG_ARGISNULL(position + 1))
		return request;
	request.row_limit = PG_GETARG_INT64(position + 1);
	if (request.row_limit < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("row_limit must be at least 1"),
				errhint("Leave it out for no limit; to see what would go, use dry_run => true."));
	return request;
}

/*
 * Refuse a pass that cannot run safely.  It needs READ COMMITTED, because each batch must see what
 * others have committed, holds above all.
 */
void
require_real_pass(const PassRequest *request)
{
	PreventCommandIfReadOnly("a retention pass");
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a retention pass needs the isolation level READ COMMITTED"),
				errhint("Run it under SET default_transaction_isolation = 'read committed'."));
	if (request->as_of > GetCurrentTimestamp() && !setting_allow_future_as_of)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("as_of is in the future"),
			errhint(
				"To see what would go, use dry_run => true.  To remove it now, SET retention.allow_future_as_of = on."));
}

static void
put_record(FunctionCallInfo fcinfo, const PassRecord *record)
{
	Datum values[] = {CStringGetTextDatum(record->policy),
					  CStringGetTextDatum(record->relation),
					  CStringGetTextDatum(record->action->name),
					  CStringGetTextDatum(pass_status_names[record->status]),
					  Int64GetDatum(record->counts.partitions),
					  Int64GetDatum(record->counts.rows),
					  Int64GetDatum(record->counts.related),
					  Int64GetDatum(record->counts.skipped),
					  CStringGetTextDatum(sql_or_else(record->detail, ""))};
	bool nulls[lengthof(values)] = {[lengthof(values) - 1] = record->detail == NULL};

	srf_put(fcinfo, values, nulls);
}

static void
apply(void *arg)
{
	Application *application = arg;

	application->record = (application->dry_run ? pass_predict : pass_apply)(application->policy,
																			 application->request);
}

static void
warn_of_failure(const char *policy, const ErrorData *error)
{
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("retention policy \"%s\" failed: %s", policy, error->message),
			error->detail != NULL ? errdetail("%s", error->detail) : 0,
			error->hint != NULL ? errhint("%s", error->hint) : 0);
}

/* Apply one policy of several.  A failure is recorded, and does not stop the others. */
static void
apply_among_others(Application *application)
{
	PassRecord *failed = pass_new_record(application->policy, application->request);
	ErrorData *error = attempt(apply, application);

	if (error == NULL)
		return;
	failed->status = PASS_FAILED;
	failed->detail = error_text(error);
	failed->summary = sqlstate_text(error->sqlerrcode);
	application->record = failed;
	warn_of_failure(failed->policy, error);
	if (!application->dry_run)
		pass_record_finish(failed);
}

static void
expire_undo(void)
{
	while (!XactReadOnly && undo_expire())
		CHECK_FOR_INTERRUPTS();
}

/* The names of the policies to apply.  With "spread", templates first go to new schemas. */
static List *
policies_to_apply(const char *name, const PassRequest *request, bool spread)
{
	if (spread)
		templates_spread();
	return request->named ? list_make1(policy_require(name)->name) : pattern_policies(name, true);
}

Datum
retention_apply(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	PassRequest request = read_request(fcinfo, name, 2);
	Application application = {NULL, &request, argument_flag(fcinfo, 1, "dry_run"), NULL};
	List *names = policies_to_apply(name, &request, !request.named && !application.dry_run);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "retention apply", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ListCell *cell;

	if (!application.dry_run)
	{
		require_real_pass(&request);
		standing_settle(request.named ? linitial(names) : NULL);
	}
	srf_begin(fcinfo);
	caller = MemoryContextSwitchTo(context);
	foreach(cell, names)
	{
		MemoryContextReset(context);
		application.policy = policy_find(lfirst(cell));
		if (application.policy == NULL)
			continue;
		if (request.named)
			apply(&application);
		else
			apply_among_others(&application);
		put_record(fcinfo, application.record);
	}
	if (!request.named && !application.dry_run)
		expire_undo();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return (Datum) 0;
}

static void
report(const PassRecord *record, bool named)
{
	const Counts *counts = &record->counts;

	if (!named && counts->batches == 0 &&
		(record->status == PASS_DONE || record->status == PASS_PAUSED))
		return;
	ereport(
		record->status == PASS_STOPPED ? WARNING : NOTICE,
		errmsg("policy \"%s\": %s, %s%s%s", record->policy, pass_status_names[record->status],
			   count_text(counts->rows, "row", "rows"),
			   counts->partitions > 0
				   ? psprintf(" in %s", count_text(counts->partitions, "partition", "partitions"))
				   : "",
			   counts->related > 0
				   ? psprintf(" and %s", count_text(counts->related, "related row", "related rows"))
				   : ""),
		record->detail != NULL ? errdetail("%s", record->detail) : 0);
}

static List *
batched_policies(const char *name, const PassRequest *request, bool due_only)
{
	List *names = policies_to_apply(name, request, !request->named || due_only);

	name = request->named ? linitial(names) : NULL;
	if (!XactReadOnly)
		standing_settle(name);
	if (due_only)
		standing_warn_of_clock(name);
	return due_only || request->deadline != NO_TIME ? schedule_queue(names, due_only) : names;
}

static TimestampTz
read_deadline(FunctionCallInfo fcinfo, int position)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline =
		PG_ARGISNULL(position) ? NO_TIME : period_after(now, PG_GETARG_INTERVAL_P(position));

	if (!PG_ARGISNULL(position) && deadline < now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time_limit must not be negative"));
	return deadline;
}

/* Prune history, as the worker would: a job with due_only stands in for the worker. */
static void
prune_and_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;
	bool more = !XactReadOnly;

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	while (more)
	{
		more = prune_history();
		SPI_commit();
		SPI_start_transaction();
	}
	SPI_finish();
	MemoryContextSwitchTo(caller);
}

Datum
retention_apply_batched(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	PassRequest request = read_request(fcinfo, name, 1);
	bool due_only = argument_flag(fcinfo, 4, "due_only");
	List *names;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context =
		AllocSetContextCreate(caller, "retention apply", ALLOCSET_DEFAULT_SIZES);
	List *failed = NIL;
	int code = 0;
	ListCell *cell;

	if (!call_may_commit(fcinfo))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			errmsg(
				"retention_apply_batched cannot commit inside a transaction block or a function"),
			errhint(
				"Send the CALL as a statement of its own, or use SELECT * FROM retention_apply(...)."));
	request.deadline = read_deadline(fcinfo, 3);
	request.unattended |= due_only;
	names = batched_policies(name, &request, due_only);
	foreach(cell, names)
	{
		ErrorData *error = NULL;
		PassRecord *record = NULL;

		MemoryContextReset(context);
		MemoryContextSwitchTo(context);
		require_real_pass(&request);
		if (due_only)
			request.window_closes = schedule_window_closes(lfirst(cell));
		if (request.window_closes != NO_TIME)
			record = pass_apply_batched(lfirst(cell), &request, &error);
		if (error != NULL && request.named)
			ReThrowError(error);
		if (error != NULL)
			warn_of_failure(lfirst(cell), error);
		else if (record != NULL)
			report(record, request.named);
		MemoryContextSwitchTo(caller);
		if (error != NULL)
		{
			code = error->sqlerrcode;
			failed =
				lappend(failed, psprintf("\"%s\" (%s)", (char *) lfirst(cell), error->message));
		}
	}
	if (due_only)
		prune_and_commit();
	else if (!request.named)
		expire_undo();
	if (failed != NIL)
		ereport(ERROR, errcode(code),
				errmsg("%s failed: %s",
					   count_text(list_length(failed), "retention policy", "retention policies"),
					   strings_join(failed, ", ")),
				errhint("The other policies were applied.  See retention_health."));
	PG_RETURN_VOID();
}
