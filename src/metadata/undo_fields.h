/*
 * The names within stored values: the fields of composite types, and the labels of enums.
 */
#ifndef RETENTION_UNDO_FIELDS_H
#define RETENTION_UNDO_FIELDS_H

#include "nodes/pg_list.h"

typedef struct FieldRename
{
	const List *relids; /* those whose row types had the field; or NIL */
	Oid enum_type;		/* the one that had the label; or InvalidOid */
	const char *from;
	const char *to;
} FieldRename;

extern void fields_lock(Oid type);
extern char *fields_describe(Oid type);
extern char *fields_rename(const char *description, Oid type, const FieldRename *rename);
extern List *fields_if_changed(const char *description, Oid type);
extern char *fields_rearrange(char *value, const List *stored, Oid type);

#endif
