/*
 * Table TTLs: when each table expires, and whether it may then be dropped.
 */
#ifndef RETENTION_TTL_H
#define RETENTION_TTL_H

#include "plan/units.h"

/* The policy's table, or a native partition at any depth below it. */
typedef struct TtlTable
{
	Oid relid;
	struct TtlTable *parent; /* NULL for the policy's table */
	char *bound;			 /* as the catalog has it, or NULL */
	bool partitioned;
	TimestampTz clock;		/* as stored; with NO_TIME it counts as starting now */
	TimestampTz started_at; /* never before the end of its time range */
	TimestampTz expires_at; /* DT_NOEND for never */

	bool occupied; /* a partition of it stays */
	Reason reason;
	int64 rows;
	const char *obstacle; /* in words, what keeps it although it is due */
} TtlTable;

/* ttl_clocks.c */
extern List *ttl_tables(const Policy *policy);
extern bool ttl_start_clocks(const Policy *policy, const List *tables);

/* ttl_verdict.c */
extern bool ttl_is_due(const TtlTable *table, TimestampTz as_of);
extern void ttl_judge(const Rule *rule, const List *holds, TtlTable *table);
extern void ttl_foresee(const Rule *rule, const List *holds, TtlTable *table);
extern void ttl_count(TtlTable *table);
extern void ttl_keep(TtlTable *table, Reason reason);

#endif
