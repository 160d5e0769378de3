/*
 * Which policies are due.  The view _retention.schedule has the definition.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/window.h"
#include "metadata/private.h"
#include "metadata/schedule.h"

#define APPOINTMENTS                                                                               \
	"SELECT policy, relation, next_run, running, owner FROM _retention.schedule WHERE next_run IS NOT NULL"

void (*schedule_change_hook)(void) = NULL;

/*
 * Sort these policies, or only those that are due, with the one that has waited longest first.
 * Those whose last pass did several batches and left work come last: it used up a time_limit, so
 * the others got one batch at most.
 */
List *
schedule_queue(const List *policies, bool due_only)
{
	return rows_texts(
		catalog_query(
			"SELECT d.policy FROM _retention.schedule d LEFT JOIN _retention.policy_status s USING (policy) "
			"WHERE d.policy IN (SELECT unnest($1)) AND (NOT $2 OR NOT d.running AND d.due_at - d.slack <= clock_timestamp()) "
			"ORDER BY (SELECT bool_or(p.status = 'more' AND p.batch_count > 1) FROM _retention.pass p "
			"WHERE p.policy = s.policy AND p.started_at = s.last_started_at) IS TRUE, "
			"CASE WHEN $2 THEN d.due_at ELSE s.last_started_at END NULLS FIRST, d.policy",
			"Tb", policies, due_only),
		0);
}

/*
 * When a scheduled pass that starts now must end: DT_NOEND if it need not, and NO_TIME if it may
 * not start.
 */
TimestampTz
schedule_window_closes(const char *policy)
{
	Rows *rows = catalog_query(
		"SELECT windows, time_zone FROM _retention.schedule WHERE policy = $1 AND windows IS NOT NULL",
		"t", policy);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz closes = rows->count > 0
							 ? window_closes(rows_text(rows, 0, 0), rows_text(rows, 0, 1), now)
							 : DT_NOEND;

	return closes > now ? closes : NO_TIME;
}

static Appointment *
read_appointment(const Rows *rows, int row)
{
	Appointment *appointment = palloc(sizeof(Appointment));

	*appointment =
		(Appointment){rows_text(rows, row, 0), rows_oid(rows, row, 1), rows_int(rows, row, 2),
					  rows_bool(rows, row, 3), rows_oid(rows, row, 4)};
	return appointment;
}

/* An Appointment for every policy that has a next run, the longest due first. */
List *
schedule_appointments(void)
{
	Rows *rows = catalog_query(APPOINTMENTS " ORDER BY due_at, policy", "");
	List *appointments = NIL;

	for (int i = 0; i < rows->count; i++)
		appointments = lappend(appointments, read_appointment(rows, i));
	return appointments;
}

/* NULL if it has no next run. */
Appointment *
schedule_appointment(const char *policy)
{
	Rows *rows = catalog_query(APPOINTMENTS " AND policy = $1", "t", policy);

	return rows->count > 0 ? read_appointment(rows, 0) : NULL;
}

/* How many microseconds its last pass ran, if that ended as "more" without a batch; otherwise 0. */
int64
schedule_fruitless_time(const char *policy)
{
	Rows *rows = catalog_query(
		"SELECT p.started_at, p.finished_at FROM _retention.policy_status s "
		"JOIN _retention.pass p ON p.policy = s.policy AND p.started_at = s.last_started_at "
		"WHERE s.policy = $1 AND p.status = 'more' AND p.batch_count = 0",
		"t", policy);

	return rows->count > 0 ? rows_int(rows, 0, 1) - rows_int(rows, 0, 0) : 0;
}

/*
 * Make the policies with after_write due, if writes to these tables may have reached their rows.
 * InvalidOid stands for every table.
 */
void
schedule_note_writes(const List *relids)
{
	List *reached = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		if (OidIsValid(lfirst_oid(cell)))
			reached = list_concat(reached, relation_line(lfirst_oid(cell)));
	}
	catalog_query(
		"INSERT INTO _retention.policy_write SELECT name, clock_timestamp() "
		"FROM _retention.policy WHERE after_write AND ($2 OR relation::oid = ANY ($1)) "
		"ORDER BY name ON CONFLICT (policy) DO UPDATE SET written_at = excluded.written_at",
		"Ob", reached, list_member_oid(relids, InvalidOid));
}

/* Call it after a change that may bring a next run forward: on commit, the launcher hears of it. */
void
schedule_announce_change(void)
{
	if (schedule_change_hook != NULL)
		schedule_change_hook();
}
