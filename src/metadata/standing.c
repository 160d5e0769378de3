/*
 * What holds a policy back: a restore, a clock that has jumped, or the wait after a change.  The
 * view _retention.standing has the definitions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/settings.h"
#include "metadata/private.h"
#include "metadata/standing.h"

/* When a wait that starts now would end; NO_TIME if retention.grace is off. */
TimestampTz
standing_grace_end(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz end;

	if (setting_grace[0] == '\0' || strcmp(setting_grace, "0") == 0)
		return NO_TIME;
	end = period_after(now, period_parse(setting_grace));
	return end > now ? end : NO_TIME;
}

/*
 * Keep scheduled and '*' passes off a stored policy until "until".  The caller holds
 * lock_policy_name().  A transaction may set thousands of overrides, so the row is not written
 * again for a wait that is almost the same.
 */
void
standing_wait_until(const char *policy, TimestampTz until)
{
	catalog_query("UPDATE _retention.policy p SET (waiting_since, waiting_until) = "
				  "(clock_timestamp(), $2) FROM _retention.standing g "
				  "WHERE p.name = $1 AND g.policy = $1 AND (g.waiting_until IS NULL OR "
				  "p.waiting_since < now() OR g.waiting_until < $2 - interval '1 minute' OR "
				  "g.waiting_until < clock_timestamp())",
				  "tz", policy, until);
	catalog_announce_change();
}

/* Start a wait as long as retention.grace.  Returns when it ends, or NO_TIME if that is off. */
TimestampTz
standing_start_wait(const char *policy)
{
	TimestampTz until = standing_grace_end();

	if (until != NO_TIME)
		standing_wait_until(policy, until);
	return until;
}

/* End the policy's wait, as a resume by name does. */
void
standing_end_wait(const char *policy)
{
	catalog_query("UPDATE _retention.policy SET (waiting_since, waiting_until) = (NULL, NULL) "
				  "WHERE name = $1 AND waiting_since IS NOT NULL",
				  "t", policy);
}

/* Why no scheduled or '*' pass may run, or NULL. */
const char *
standing_why_waiting(const Policy *policy)
{
	if (policy->waiting_until <= GetCurrentTimestamp())
		return NULL;
	return psprintf("the policy is new or has changed, and waits until %s, or for a pass or "
					"retention_resume() by name",
					timestamptz_to_str(policy->waiting_until));
}

/* Why no pass may trust the clock, or NULL. */
const char *
standing_why_stopped(const Policy *policy, TimestampTz now)
{
	if (now <= policy->clock_limit)
		return NULL;
	return rows_text(
		catalog_query("SELECT clock_problem FROM _retention.standing WHERE policy = $1", "t",
					  policy->name),
		0, 0);
}

/*
 * Take the present time as trustworthy, because the policy is being changed; call it before the
 * change is stored.  A policy that the clock has stopped stays so, since a migration may run under
 * a wrong clock too.
 */
void
standing_note_change(const char *policy)
{
	catalog_query("UPDATE _retention.policy_binding b SET confirmed_at = clock_timestamp() "
				  "FROM _retention.standing g WHERE b.policy = $1 AND g.policy = $1 AND "
				  "b.confirmed_at < now() AND g.clock_limit >= clock_timestamp()",
				  "t", policy);
}

/* Record that a user has let the policy run in this database, by this clock. */
void
standing_confirm(const char *policy)
{
	catalog_query("UPDATE _retention.policy_binding SET (origin, restored_from, confirmed_at) = "
				  "(DEFAULT, NULL, DEFAULT) WHERE policy = $1",
				  "t", policy);
}

/* Record whether retention_resume() without a name ends the policy's pause. */
void
standing_set_paused_with_all(const char *policy, bool with_all)
{
	catalog_query("UPDATE _retention.policy SET paused_with_all = $2 "
				  "WHERE name = $1 AND paused_with_all <> $2",
				  "tb", policy, with_all);
}

/*
 * Record the start of a pass that has got to work; the policy must have a status.  The end of a
 * wait is stored in the status too, because locking the policy's own row would keep
 * retention_pause() from interrupting the pass.
 */
void
standing_note_pass(const PassRecord *pass)
{
	catalog_query("UPDATE _retention.policy_status SET limited = $2, "
				  "wait_ended = coalesce($3, wait_ended), "
				  "recent_starts = ($4 || array_remove(recent_starts, $4))[1:5] "
				  "WHERE policy = $1 AND (recent_starts[1] = $4) IS NOT TRUE",
				  "tbzz", pass->policy, pass->limited, pass->ends_wait, pass->started_at);
}

/*
 * Store whether one policy, or with NULL each, has been copied or restored, and bring times that a
 * wrong clock has left in the future back to now.
 *
 * The signs of a copy must be stored because they may not last: pg_upgrade does not carry the marks
 * over, and a template database may be dropped or marked later.  A policy in a copy of a marked
 * template counts as new.
 */
void
standing_settle(const char *policy)
{
	catalog_query(
		"WITH here (origin) AS MATERIALIZED (SELECT _retention.origin()), "
		"waits AS (UPDATE _retention.policy SET waiting_since = now(), "
		"waiting_until = now() + (waiting_until - waiting_since) WHERE name = ANY (ARRAY("
		"SELECT name FROM _retention.policy WHERE ($1 IS NULL OR name = $1) AND "
		"waiting_since > clock_timestamp() FOR UPDATE SKIP LOCKED))) "
		"UPDATE _retention.policy_binding b SET origin = here.origin, "
		"restored_from = coalesce(restored_from, _retention.restored_from(b.origin)), "
		"confirmed_at = least(clock_timestamp(), CASE WHEN b.origin[2] = here.origin[2] OR "
		"b.origin[3] = here.origin[3] THEN confirmed_at END) FROM here WHERE policy = ANY (ARRAY("
		"SELECT policy FROM _retention.policy_binding WHERE ($1 IS NULL OR policy = $1) AND "
		"(origin <> (TABLE here) OR confirmed_at > clock_timestamp()) FOR UPDATE SKIP LOCKED))",
		"t", policy);
}

/* False while the clock is in doubt, and in a backup, which may be open just to be read. */
bool
standing_allows_pruning(void)
{
	return rows_bool(
		catalog_query("SELECT NOT EXISTS (TABLE _retention.clock_doubt) AND NOT EXISTS "
					  "(SELECT FROM _retention.standing WHERE restored_from IS NOT NULL)",
					  ""),
		0, 0);
}

/*
 * Warn if the clock has stopped the policy, or with NULL any of the caller's.  Such a policy is
 * never due, so a job would otherwise skip it in silence.
 */
void
standing_warn_of_clock(const char *policy)
{
	Rows *rows = catalog_query(
		"SELECT g.policy, g.clock_problem FROM _retention.standing g "
		"JOIN _retention.policy p ON p.name = g.policy JOIN pg_class c ON c.oid = p.relation "
		"WHERE ($1 IS NULL OR p.name = $1) AND pg_has_role($2, c.relowner, 'USAGE') AND "
		"NOT p.paused AND p.manual IS NOT TRUE AND g.restored_from IS NULL AND "
		"g.clock_limit < clock_timestamp() ORDER BY 1",
		"to", policy, GetUserId());

	for (int i = 0; i < rows->count; i++)
		ereport(WARNING, errmsg("retention policy \"%s\" is stopped", rows_text(rows, i, 0)),
				errdetail("%s", rows_text(rows, i, 1)));
}
