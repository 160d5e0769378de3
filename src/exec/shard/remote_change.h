/*
 * Changing judged rows on one server, and finding out what that did.
 */
#ifndef RETENTION_REMOTE_CHANGE_H
#define RETENTION_REMOTE_CHANGE_H

#include "exec/shard/remote_keys.h"
#include "exec/work.h"

/* The statements that one piece sends to one server.  All run in one ledger_attempt(). */
typedef struct ServerChange
{
	Work *work;
	const List *holds;
	const RemoteEffects *effects; /* NULL for this server's own heaps */
	Rows *deleted_before;		  /* set by remote_change_begin() */
	int64 microseconds;			  /* that its statements were allowed so far */
} ServerChange;

extern void remote_change_begin(ServerChange *change, bool first);
extern bool remote_change_heap(ServerChange *change, Oid heap, char *condition, int64 rows,
							   int64 microseconds);
extern void remote_change_end(const ServerChange *change, const LedgerEntry *unit);
extern void remote_name_raisers(Work *work, const List *effects, const ErrorData *error);

#endif
