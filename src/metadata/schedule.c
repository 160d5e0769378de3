/*
 * Which policies are due.  The view _retention.schedule has the definition.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/relation.h"
#include "metadata/private.h"
#include "metadata/schedule.h"

#define DUE                                                                                        \
	"SELECT policy FROM _retention.schedule WHERE NOT running AND next_run - slack <= clock_timestamp()"
#define APPOINTMENTS                                                                               \
	"SELECT policy, relation, next_run, running, owner FROM _retention.schedule WHERE next_run IS NOT NULL"

void (*schedule_change_hook)(void) = NULL;

/* The names of the due policies that the caller may manage, the most overdue first. */
List *
schedule_due_policies(void)
{
	Rows *rows = catalog_query(DUE " AND pg_has_role($1, owner, 'USAGE') ORDER BY next_run, policy",
							   "o", GetUserId());

	return rows_texts(rows, 0);
}

bool
schedule_is_due(const char *policy)
{
	return catalog_query(DUE " AND policy = $1", "t", policy)->count > 0;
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

/* An Appointment for every policy that has a next run, the earliest first. */
List *
schedule_appointments(void)
{
	Rows *rows = catalog_query(APPOINTMENTS " ORDER BY next_run, policy", "");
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
