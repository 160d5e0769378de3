/*
 * Which policies are due.  The view _retention.schedule has the definition.
 */
#ifndef RETENTION_SCHEDULE_H
#define RETENTION_SCHEDULE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Appointment
{
	char *policy;
	Oid relid;
	TimestampTz next_run;
	bool running;
	Oid owner; /* of its table */
} Appointment;

/* Set where the worker runs. */
extern void (*schedule_change_hook)(void);

extern List *schedule_queue(const List *policies, bool due_only);
extern TimestampTz schedule_window_closes(const char *policy);
extern List *schedule_appointments(void);
extern Appointment *schedule_appointment(const char *policy);
extern int64 schedule_fruitless_time(const char *policy);
extern void schedule_note_writes(const List *relids);
extern void schedule_announce_change(void);

#endif
