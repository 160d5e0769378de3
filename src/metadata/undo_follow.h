/*
 * Keeping the undo store in step with its tables.
 */
#ifndef RETENTION_UNDO_FOLLOW_H
#define RETENTION_UNDO_FOLLOW_H

#include "nodes/pg_list.h"

extern void undo_rename_column(const List *relids, const char *from, const char *to);
extern void undo_drop_column(Oid relid, const char *name);
extern void undo_rename_label(Oid enum_type, const char *from, const char *to);
extern void undo_note_former_name(const List *relids, const char *schema, const char *name);
extern void undo_follow_swap(const char *policy, Oid from, Oid to);
extern void undo_forget_tables(const List *relids);

#endif
