/*
 * Asking another server which tables its foreign keys would change.
 */
#ifndef RETENTION_REMOTE_KEYS_H
#define RETENTION_REMOTE_KEYS_H

#include "plan/rule.h"

/* A table on a server, whose rows a pass may delete or change without naming them. */
typedef struct Cascade
{
	Oid server;
	char *table; /* only for remote_cascade_to() */
	char *key;	 /* the first on the way there */
	bool deletes;
} Cascade;

extern List *remote_cascades_on(const Rule *rule, Oid server);
extern const Cascade *remote_cascade_to(const List *cascades, Oid relid);

#endif
