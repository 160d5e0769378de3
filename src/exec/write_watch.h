/*
 * What triggers, rules, functions and the server's foreign keys write during an attempt.
 */
#ifndef RETENTION_WRITE_WATCH_H
#define RETENTION_WRITE_WATCH_H

#include "nodes/pg_list.h"

#include "base/attempt.h"

/* The rows that such code has deleted by naming one table. */
typedef struct Deletion
{
	Oid relid;
	int64 rows;
	int64 by_keys;	   /* those of "rows" that a foreign key took */
	int64 by_our_keys; /* those of "by_keys" whose parents the pass itself had deleted */
	bool uncounted;	   /* there may be more: the server does not count for WITH, MERGE or a rule */
} Deletion;

extern bool relation_has_users_rows(Oid relid);
extern void write_watch_install(void);
extern List *write_watch_run(AttemptBody body, void *arg);
extern List *write_watch_deletions(void);

#endif
