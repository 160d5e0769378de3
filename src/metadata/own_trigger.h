/*
 * Putting one of the extension's triggers on a user's table.
 */
#ifndef RETENTION_OWN_TRIGGER_H
#define RETENTION_OWN_TRIGGER_H

typedef struct OwnTrigger
{
	const char *name;
	const char *function; /* in the private schema */
	int16 type;			  /* as in pg_trigger.tgtype */
	bool replaces;		  /* any trigger of that name */
} OwnTrigger;

extern void own_trigger_create(Oid relid, const OwnTrigger *definition);

#endif
