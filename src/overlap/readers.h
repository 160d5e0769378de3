/*
 * Waiting out the transactions that a change of route could mislead.
 */
#ifndef RETENTION_READERS_H
#define RETENTION_READERS_H

#include "nodes/pg_list.h"

#include "overlap/stage.h"

extern List *readers_relations(Oid view, const List *sources);
extern void readers_enlist(Oid view);
extern ErrorData *readers_await_lockers(const List *relations, const Deadline *deadline);
extern ErrorData *readers_await_snapshots(const Deadline *deadline);

#endif
