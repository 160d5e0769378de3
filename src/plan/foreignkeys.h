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
} ForeignKey;

extern List *foreign_keys_to(const List *family);
extern bool table_constrains(Oid relid, const List *columns);
extern bool table_is_split_by(Oid relid, const List *columns);
extern bool tables_have_users_triggers(const List *relids);

#endif
