/*
 * Holds that bind everyone.
 */
#ifndef RETENTION_ENFORCE_H
#define RETENTION_ENFORCE_H

#include "nodes/pg_list.h"

#include "metadata/hold.h"

/* rows.c */
extern void enforce_refuse(int64 hold, const char *what) __attribute__((noreturn));
extern void enforce_check_emptying(Oid relid, const char *verb);
extern void enforce_check_column(Oid relid, const char *column, bool is_rename);

/* triggers.c */
extern void enforce_lock_tables(const Hold *hold);
extern void enforce_hold(Hold *hold);
extern void enforce_add_triggers(const List *holds);
extern void enforce_remove_triggers(void);
extern bool enforce_triggers_work(Oid relid);
extern List *enforce_triggers_of(const List *relids);
extern void enforce_follow_related(void);
extern void enforce_check_unrelating(const char *policy, Oid relid);

#endif
