/*
 * The fields of stored composite values, which match by name as columns do.
 */
#ifndef RETENTION_UNDO_FIELDS_H
#define RETENTION_UNDO_FIELDS_H

#include "nodes/pg_list.h"

extern char *fields_describe(Oid type);
extern char *fields_rename(const char *description, Oid type, const List *relids, const char *from,
						   const char *to);
extern List *fields_if_changed(const char *description, Oid type);
extern char *fields_rearrange(char *value, const List *stored, Oid type);

#endif
