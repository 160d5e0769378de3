/*
 * The undo store, as the rest of the extension uses it.
 */
#ifndef RETENTION_UNDO_H
#define RETENTION_UNDO_H

#include "plan/rule.h"

struct Change;

/* keep.c */
extern void undo_check_rule(const Rule *rule);
extern void undo_keep_change(const struct Change *change);
extern void undo_keep_leaf(const Rule *rule, Oid leaf);

/* chunk.c */
extern void undo_rename_column(const List *family, const char *from, const char *to);
extern void undo_forget_tables(const List *relids);

/* remove.c */
extern bool undo_expire(void);
extern int64 undo_erase(Oid relid, const char *condition);

#endif
