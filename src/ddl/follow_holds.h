/*
 * Keeping holds with their rows when tables are swapped, detached or dropped.
 */
#ifndef RETENTION_FOLLOW_HOLDS_H
#define RETENTION_FOLLOW_HOLDS_H

#include "nodes/pg_list.h"

extern void holds_note_names(Node *statement);
extern void holds_follow_ddl(Node *statement);
extern void holds_report_leaf_drop(Node *statement);
extern void holds_report_drop(const List *relids, const List *names);

#endif
