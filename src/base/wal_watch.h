/*
 * Telling from the WAL whether other transactions have changed some tables.
 */
#ifndef RETENTION_WAL_WATCH_H
#define RETENTION_WAL_WATCH_H

#include "nodes/pg_list.h"

/*
 * If a count is the same for two snapshots, no other backend has made a change of that kind between
 * them.
 */
typedef struct WalCounts
{
	uint64 removals; /* rows deleted or updated */
	uint64 writes;	 /* those, and rows inserted */
} WalCounts;

typedef struct WalWatch WalWatch;

extern WalWatch *wal_watch_create(void);
extern WalCounts wal_watch_poll(WalWatch *watch, const List *heaps);
extern bool wal_watch_rules_out(WalWatch *watch, const List *heaps, int64 removals);

#endif
