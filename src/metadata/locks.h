/*
 * The locks by which passes, holds and changes of policy keep out of each other's way.
 */
#ifndef RETENTION_LOCKS_H
#define RETENTION_LOCKS_H

#include "nodes/pg_list.h"
#include "storage/lock.h"

/* Every lock of the extension, as the sub-id of an object lock. */
typedef enum LockKind
{
	LOCK_NAME = 0x7201,
	LOCK_HOLD,
	LOCK_PASS,
	LOCK_ALIVE,
	LOCK_RUNS,
	LOCK_DATASETS,
	LOCK_MASKS,	   /* on a data node: a table's masks and query nodes */
	LOCK_SOURCE,   /* on a query node: the masks that a source has received */
	LOCK_OVERLAP,  /* on a query node: a view's routes */
	LOCK_ON_PURGE, /* the workers of a pass run its statement in turn */
	LOCK_UNDO,	   /* on the undo store of a table's policies */
	LOCK_ERASE,
	LOCK_STEP /* shows who is in a step of a policy's pass; nobody waits for it */
} LockKind;

extern LOCKTAG lock_tag(LockKind kind, uint32 object);
extern LOCKTAG lock_step_tag(const char *policy);
extern void lock_policy_name(const char *name);
extern void lock_policy_runs(const char *name, bool to_remove);
extern void lock_new_datasets(const char *name);

extern void lock_for_placing_hold(Oid relid);
extern void lock_against_holds(const List *roots);
extern List *lock_roots(List *roots, Oid relid);

extern bool lock_table_for_pass(Oid relid, bool for_session, List **held);
extern void lock_wait_for_passes(Oid relid);
extern void lock_erasures(Oid relid);
extern bool locks_are_wanted(const List *held);
extern void lock_pass_alive(int64 pass_id, List **held);
extern bool lock_shows_pass_alive(int64 pass_id);
extern void locks_release(List **held);

#endif
