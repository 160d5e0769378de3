/*
 * A data node's side of the protocol: its masks, and telling its query nodes of them.
 */
#ifndef RETENTION_MASK_H
#define RETENTION_MASK_H

#include "overlap/deliver.h"

/* The first three hold a member back; a mask in the last two is on its way out. */
typedef enum MaskState
{
	MASK_MASKING, /* some node has not acknowledged it */
	MASK_MASKED,
	MASK_PURGING, /* a pass has deleted rows under it */
	MASK_LIFTING,
	MASK_CLEARING
} MaskState;

typedef struct Mask
{
	int64 id;
	Member *member; /* its rows are those that it had when it was masked */
	char *policy;	/* NULL if retention_mask() placed it */
	MaskState state;
} Mask;

/* Who changes the masks of which column.  A member has a mask for each policy that wants one. */
typedef struct Masker
{
	Sender sender;
	Routing *routing;
	const char *policy;
} Masker;

/* These run in the caller's transaction, inside routing_enter(). */
extern List *masks_of(const Routing *routing);
extern List *masks_held_by(const List *masks, const char *policy);
extern List *masks_among(const Routing *routing, const List *masks, const List *members);
extern List *masks_members(const Routing *routing, const List *masks);
extern List *masks_in_force(const List *masks);
extern List *masks_partly_purged(const Routing *routing, const List *masks, const List *present);
extern void masks_set_state(const List *masks, MaskState state);
extern bool masks_exist(Oid relid);
extern List *masks_columns(Oid relid, const char *policy);

extern void masks_lock_until_commit(Oid relid);

/* These commit, as step.h describes.  The last two need the lock, and return Answers. */
extern void masks_lock(const Sender *sender);
extern void masks_unlock(const Sender *sender);
extern List *masks_place(const Masker *masker, List *members, RequestKind kind);
extern List *masks_withdraw(const Masker *masker, List *masks, List *strays, RequestKind kind,
							const List *nodes);

#endif
