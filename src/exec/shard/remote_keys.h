/*
 * Asking another server what a change of its rows sets off: foreign keys, triggers and rules.
 */
#ifndef RETENTION_REMOTE_KEYS_H
#define RETENTION_REMOTE_KEYS_H

#include "plan/rule.h"

/* A table whose rows a foreign key may delete or change. */
typedef struct Cascade
{
	char *table; /* only for remote_cascade_to() */
	char *key;	 /* the first on the way there */
	bool deletes;
} Cascade;

/* A trigger or rule that may fire, and then write to any table. */
typedef struct RemoteTrigger
{
	char *label;	/* with its table and server */
	char *function; /* a trigger's, as an error's context spells it */
	bool is_rule;
	bool may_skip; /* it may leave rows of the policy's table in place */
} RemoteTrigger;

/* A table whose rows a purge may delete through foreign keys. */
typedef struct CascadeTarget
{
	char *name;	 /* for the audit */
	char *heaps; /* the remote OIDs of it and its partitions, as an array */
} CascadeTarget;

/* What a pass may set off on one server. */
typedef struct RemoteEffects
{
	Oid server;
	Oid heap;		/* one of the policy's foreign tables there */
	List *heaps;	/* all of the policy's foreign tables, on any server */
	List *cascades; /* of Cascade, those that delete first */
	List *triggers; /* of RemoteTrigger */
	List *targets;	/* of CascadeTarget */
	char *deferred; /* the constraints that may wait for the commit, as a list in SQL; or NULL */
	int64 stamp;	/* changes when the catalogs that these were read from do */
} RemoteEffects;

extern RemoteEffects *remote_effects_read(const Rule *rule, Oid heap);
extern bool remote_effects_outdated(const RemoteEffects *effects);
extern const RemoteEffects *remote_effects_on(const List *effects, Oid server);
extern const Cascade *remote_cascade_to(const RemoteEffects *effects, Oid relid);
extern Rows *remote_count_deleted(const RemoteEffects *effects);

#endif
