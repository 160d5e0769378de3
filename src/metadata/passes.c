/*
 * The record of a pass, and what it leaves in its policy's status.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/latest.h"
#include "metadata/locks.h"
#include "metadata/passes.h"
#include "metadata/period_count.h"
#include "metadata/private.h"
#include "metadata/row_runs.h"
#include "metadata/schedule.h"
#include "metadata/standing.h"

typedef struct Ending
{
	int64 pass_id;
	bool recorded;
} Ending;

PG_FUNCTION_INFO_V1(retention_pass_is_alive);

const char *const pass_status_names[] = {"done",	"more",	   "busy",	 "paused",
										 "waiting", "stopped", "failed", "running"};

/* A new record, not yet stored.  Call it as the role that starts the pass. */
PassRecord *
pass_record_create(const Policy *policy, TimestampTz as_of)
{
	PassRecord *pass = palloc0(sizeof(PassRecord));

	pass->policy = pstrdup(policy->name);
	pass->relation = sql_relation(policy->relid);
	pass->owner = relation_owner(policy->relid);
	pass->action = policy->action;
	pass->run_by = GetUserNameFromId(GetUserId(), false);
	pass->started_at = GetCurrentTimestamp();
	pass->as_of = as_of;
	pass->status = PASS_RUNNING;
	pass->rows_estimated = -1;
	pass->overdue_since = pass->cutoff = NO_TIME;
	pass->clock_doubted = pass->started_at > policy->clock_limit;
	pass->ends_wait = NO_TIME;
	return pass;
}

void
pass_record_number(PassRecord *pass)
{
	if (pass->id == 0)
		pass->id = rows_int(catalog_query("SELECT nextval('_retention.pass_id')", ""), 0, 0);
}

/* Add this process's new rows and batches to a shared pass's row, and take over the totals. */
void
pass_record_merge(PassRecord *pass)
{
	Rows *totals = catalog_query(
		"UPDATE _retention.pass SET row_count = row_count + $2, batch_count = batch_count + $3 "
		"WHERE id = $1 AND status = 'running' RETURNING row_count, batch_count",
		"iii", pass->id, pass->counts.rows - pass->merged.rows,
		pass->counts.batches - pass->merged.batches);

	if (totals->count == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the pass of policy \"%s\" is no longer running", pass->policy));
	pass->counts.rows = rows_int(totals, 0, 0);
	pass->counts.batches = rows_int(totals, 0, 1);
	pass->merged = pass->counts;
}

/* Insert or update the pass's row in _retention.pass. */
void
pass_record_save(PassRecord *pass)
{
	pass_record_number(pass);
	if (pass->shared)
		pass_record_merge(pass);
	catalog_query(
		"INSERT INTO _retention.pass VALUES ($1, $2, $3, $4, "
		"CASE WHEN $6 <> 'running' THEN clock_timestamp() END, $5, $6, $7, $8, $9, $10, $11, "
		"$12, $13, $14, nullif($15, -1), $16, $17, $18) ON CONFLICT (id) DO UPDATE SET (finished_at, status, "
		"partition_count, row_count, related_count, skipped_count, batch_count, detail, phase, "
		"rows_estimated, method, cutoff, summary) = (excluded.finished_at, $6, $7, $8, $9, $10, $11, $12, $14, "
		"excluded.rows_estimated, $16, $17, $18)",
		"itozztiiiiitntitzt", pass->id, pass->policy, pass->owner, pass->started_at, pass->as_of,
		pass_status_names[pass->status], pass->counts.partitions, pass->counts.rows,
		pass->counts.related, pass->counts.skipped, pass->counts.batches, pass->detail, MyProcPid,
		pass->phase, pass->rows_estimated, pass->method, pass->cutoff, pass->summary);
}

/*
 * Run "body", which writes a policy's status, and give up if it meets a lock.  A transaction that
 * removes the policy or drops its table keeps the status locked until it ends, and a pass does not
 * wait for that.
 */
static void
write_status(AttemptBody body, void *arg)
{
	int level = settings_push();

	settings_bound_waits();
	(void) attempt_yielding(body, arg);
	settings_pop(level);
}

static void
find_ending(void *arg)
{
	Ending *ending = arg;

	ending->recorded = catalog_query("SELECT FROM _retention.pass WHERE id = $1 AND "
									 "status NOT IN ('running', 'interrupted')",
									 "i", ending->pass_id)
						   ->count > 0;
}

/*
 * _retention.pass_is_alive(pass_id), for a pass that the caller sees as running.  One that has
 * ended in order since the caller's snapshot was alive then, although its lock is free by now.
 */
Datum
retention_pass_is_alive(PG_FUNCTION_ARGS)
{
	Ending ending = {.pass_id = PG_GETARG_INT64(0)};

	if (lock_shows_pass_alive(ending.pass_id))
		PG_RETURN_BOOL(true);
	on_latest(find_ending, &ending);
	PG_RETURN_BOOL(ending.recorded);
}

static void
close_interrupted(void *policy)
{
	catalog_query(
		"WITH p AS (UPDATE _retention.pass SET status = 'interrupted' WHERE policy = $1 AND "
		"status = 'running' AND NOT _retention.pass_is_alive(id) RETURNING row_count) "
		"UPDATE _retention.policy_status SET rows_total = rows_total + n, "
		"last_status = 'interrupted', last_detail = NULL, "
		"consecutive_stalls = CASE n WHEN 0 THEN consecutive_stalls + 1 ELSE 0 END "
		"FROM (SELECT sum(row_count) AS n FROM p) s WHERE policy = $1 AND n IS NOT NULL",
		"t", (const char *) policy);
}

/* Mark the policy's passes that a cancel or a crash ended. */
void
passes_close_interrupted(const char *policy)
{
	write_status(close_interrupted, unconstify(char *, policy));
}

static void
note_start(void *arg)
{
	const PassRecord *pass = arg;

	catalog_query("INSERT INTO _retention.policy_status (policy, last_started_at) VALUES ($1, $2) "
				  "ON CONFLICT (policy) DO UPDATE SET last_started_at = $2",
				  "tz", pass->policy, pass->started_at);
	standing_note_pass(pass);
}

/* Record the start of a pass that commits as it goes.  The caller holds lock_pass_alive(). */
void
pass_record_start(PassRecord *pass)
{
	pass_record_save(pass);
	write_status(note_start, pass);
	schedule_announce_change();
}

/*
 * Must the policy's status stay "failed" or "stopped" after this pass?  If so, only the times in
 * the status are updated.
 *
 * It must if the pass took no row, and either left work or had an earlier as_of than the pass that
 * met the trouble, with no change of the policy since.  Such a pass does not show that the trouble
 * is over.
 */
static bool
trouble_stands(const PassRecord *pass)
{
	if (pass->counts.rows > 0 || (pass->status != PASS_MORE && pass->status != PASS_DONE))
		return false;
	return catalog_query(
			   "UPDATE _retention.policy_status SET last_started_at = $2, last_finished_at = clock_timestamp() "
			   "WHERE policy = $1 AND last_status IN ('failed', 'stopped') AND ($3 OR $4 < "
			   "(SELECT CASE WHEN NOT EXISTS (SELECT FROM _retention.audit a WHERE a.policy = $1 AND "
			   "a.pass_id > p.id AND a.action = 'policy') THEN least(as_of, started_at) END "
			   "FROM _retention.pass p WHERE policy = $1 AND status = last_status ORDER BY id DESC LIMIT 1))",
			   "tzbz", pass->policy, pass->started_at, pass->status == PASS_MORE, pass->as_of)
			   ->processed > 0;
}

static void
replace_status(const PassRecord *pass)
{
	catalog_query(
		"INSERT INTO _retention.policy_status AS s SELECT name, $2, clock_timestamp(), $3, $4, "
		"CASE $3 WHEN 'done' THEN clock_timestamp() END, $5, $6, ($3 = 'failed')::int, $7 "
		"FROM _retention.policy WHERE name = $1 "
		"ON CONFLICT (policy) DO UPDATE SET last_started_at = $2, "
		"last_finished_at = excluded.last_finished_at, last_status = $3, last_detail = $4, "
		"last_success = coalesce(excluded.last_success, s.last_success), skipped_count = $5, "
		"overdue_since = CASE WHEN $3 = 'failed' OR $3 = 'more' AND $7 = 0 THEN coalesce($6, s.overdue_since) ELSE $6 END, "
		"consecutive_failures = CASE $3 WHEN 'failed' THEN s.consecutive_failures + 1 ELSE 0 END, "
		"consecutive_stalls = CASE WHEN $3 = 'more' AND $7 = 0 THEN s.consecutive_stalls + 1 "
		"ELSE 0 END, rows_total = s.rows_total + $7",
		"tzttizi", pass->policy, pass->started_at, pass_status_names[pass->status],
		pass->status == PASS_DONE && pass->skips_are_ordinary ? NULL : pass->detail,
		pass->counts.skipped, pass->overdue_since, pass->counts.rows);
	if (pass->status == PASS_DONE)
		period_count_save(pass->policy, pass->period_count);
}

static void
note_outcome(void *pass)
{
	if (!trouble_stands(pass))
		replace_status(pass);
	standing_note_pass(pass);
}

/* Store the pass's outcome.  One that did not get to work leaves the policy's status alone. */
void
pass_record_finish(PassRecord *pass)
{
	bool worked = pass->status != PASS_BUSY && pass->status != PASS_PAUSED &&
				  pass->status != PASS_WAITING && !pass->clock_doubted;

	pass->phase = NULL;
	pass_record_save(pass);
	if (!worked && pass->counts.rows == 0)
		return;
	write_status(note_outcome, pass);
	if (pass->status != PASS_FAILED)
		row_runs_settle(pass->policy, pass->status == PASS_DONE && pass->counts.skipped == 0);
	if (pass->status != PASS_DONE)
		schedule_announce_change();
}

static void
note_rows(void *arg)
{
	const PassRecord *pass = arg;

	catalog_query("INSERT INTO _retention.policy_status AS s (policy, rows_total) VALUES ($1, $2) "
				  "ON CONFLICT (policy) DO UPDATE SET rows_total = s.rows_total + $2",
				  "ti", pass->policy, pass->counts.rows);
}

/*
 * Store the outcome of a pass that did not apply the policy's rule, as when an ingest replaces
 * runs.  It adds to the policy's total, but changes neither its schedule nor its health.
 */
void
pass_record_finish_aside(PassRecord *pass)
{
	pass->phase = NULL;
	pass_record_save(pass);
	write_status(note_rows, pass);
}
