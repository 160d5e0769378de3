/*
 * Restoring purged rows.
 */
#ifndef RETENTION_UNDO_RESTORE_H
#define RETENTION_UNDO_RESTORE_H

#include "undo/group.h"

typedef struct Outcome
{
	int64 restored;
	int64 conflicts;
} Outcome;

typedef struct TableOutcome
{
	Oid relid;
	Outcome rows;
	Outcome references;
} TableOutcome;

typedef struct Restore
{
	Oid caller;
	Oid root;
	Surroundings surroundings;
	const char *condition; /* on a row "t" of "root"; NULL picks all */
	bool fire_triggers;
	MemoryContext context; /* of what follows */

	List *tables; /* of TableOutcome */
	int leaves_made;
	int64 references_left; /* their rows have gone or changed */
	int64 references_kept; /* in the store, where their rows may be too */
	char *first_conflict;

	List *deferred; /* for constraints_defer() */
	bool tried_all_leaves;
	List *silenced;	 /* the OIDs of the tables whose triggers have been suspended */
	List *suspended; /* for triggers_resume() */
} Restore;

extern void restore_batch(Restore *restore, int64 pass_id, int64 batch);

#endif
