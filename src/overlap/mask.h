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
	MASK_PURGING, /* a pass may have deleted rows under it */
	MASK_LIFTING,
	MASK_CLEARING
} MaskState;

typedef struct Mask
{
	int64 id;
	Member *member; /* with its rows when it was masked; for a policy, when the purge began */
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

typedef struct Withdrawal
{
	RequestKind kind;
	List *masks;
	List *strays; /* members that a node may have masked, though they have no mask here */
	List *nodes;  /* all that can have the masks */
} Withdrawal;

/* These run in the caller's transaction, inside routing_enter(). */
extern List *masks_of(const Routing *routing);
extern List *masks_held_by(const List *masks, const char *policy);
extern List *masks_among(const Routing *routing, const List *masks, const List *members);
extern List *masks_members(const Routing *routing, const List *masks);
extern List *masks_in_force(const List *masks);
extern List *masks_partly_purged(const Routing *routing, const List *masks, const List *present);
extern void masks_begin_purge(const Routing *routing, const List *masks);
extern bool masks_exist(Oid relid);
extern List *masks_columns(Oid relid, const char *policy);

extern void masks_lock_until_commit(Oid relid);
extern void masks_admit_node(const Routing *routing);

/*
 * These commit, as stage.h describes, and return the error that stopped them here, or NULL.  What
 * the nodes said is in "answers".  The last two need the lock.
 */
extern ErrorData *masks_lock(const Sender *sender);
extern void masks_unlock(const Sender *sender);
extern ErrorData *masks_place(const Masker *masker, List *members, RequestKind kind,
							  List **answers);
extern ErrorData *masks_withdraw(const Masker *masker, const Withdrawal *withdrawal,
								 List **answers);

#endif
