/*
 * Making a dropped leaf again.
 */
#ifndef RETENTION_UNDO_LEAVES_H
#define RETENTION_UNDO_LEAVES_H

#include "nodes/pg_list.h"

extern List *leaves_describe(Oid root, Oid leaf);
extern List *leaves_rename_column(const List *description, const char *from, const char *to);
extern List *leaves_rename_label(const List *description, const char *from, const char *to);
extern bool leaves_exist(Oid root, const List *description);
extern bool leaves_make(Oid root, const List *description);

#endif
