/*
 * Foreign keys and triggers, from the system catalogs.
 */
#ifndef RETENTION_FOREIGNKEYS_H
#define RETENTION_FOREIGNKEYS_H

#include "nodes/pg_list.h"

typedef struct ForeignKey
{
	Oid oid;
	char *name;
	Oid child;
	Oid parent;
	List *child_columns; /* names */
	List *parent_columns;
	List *operators; /* OIDs of "parent = child" */
	char on_delete;
	char on_update;
	List *set_columns; /* names: those that ON DELETE SET NULL or SET DEFAULT assigns */
	bool enforced;
	bool temporal;	   /* it has a PERIOD, which is matched by overlap */
	bool disabled;	   /* one of its triggers does not fire */
	bool row_security; /* on the child */
} ForeignKey;

/* A trigger or a rule that is neither the server's nor this extension's. */
typedef struct UserCode
{
	Oid relid;
	char *label;	/* as in: trigger "sealed" */
	char *function; /* NULL for a rule */
	bool may_skip;	/* it can keep a row from being changed */
} UserCode;

extern List *foreign_keys_to(const List *family);
extern bool table_constrains(Oid relid, const List *columns);
extern bool table_is_split_by(Oid relid, const List *columns);
extern List *user_code_on(const List *relids, bool only_deletes);

#endif
