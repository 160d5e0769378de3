/*
 * Stored holds.
 */
#ifndef RETENTION_HOLD_H
#define RETENTION_HOLD_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Hold
{
	int64 id;
	Oid relid;
	char *reason;
	char *condition;   /* NULL for the whole table */
	TimestampTz until; /* NO_TIME for no end */
	Oid owner;		   /* the table's owner who approved the condition */
	char *search_path;
	char *time_zone;
	char *table_name;
	char *fingerprint; /* after a restore NULL, or FINGERPRINT_UNFIT */
	bool released;
	bool cascade;
	bool enforce;
	Interval *period; /* of retention_keep_at_least(), or NULL */

	/* Not stored: the condition of hold "id" reads this table, or a cascade reaches it. */
	bool implied;
	const struct Cascade *reached_by; /* if set, "condition" is a description, not SQL */
} Hold;

typedef enum EnforcedHolds
{
	ENFORCED_ALL,
	ENFORCED_TABLES,		 /* enough of them to name each table that is bound */
	ENFORCED_TABLES_APPROVED /* the same, without those that came from a dump */
} EnforcedHolds;

extern List *holds_in_force(void);
extern List *holds_enforced(EnforcedHolds which);
extern bool holds_exist(void);
extern List *holds_of(Oid relid);
extern List *holds_on(const List *holds, Oid relid);
extern Hold *hold_find(int64 id);
extern int64 hold_find_same(const Hold *hold);
extern Hold *hold_find_period(Oid relid, const char *start);
extern void hold_update(const Hold *hold);
extern int64 hold_insert(const Hold *hold);
extern void hold_approve(const Hold *hold);
extern void hold_release(int64 id);

#endif
