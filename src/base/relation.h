/*
 * Facts about a table, from the system catalogs.
 */
#ifndef RETENTION_RELATION_H
#define RETENTION_RELATION_H

#include "nodes/pg_list.h"
#include "storage/block.h"
#include "storage/lockdefs.h"

extern Oid relation_owner(Oid relid);
extern Oid relation_file(Oid relid);
extern BlockNumber relation_blocks(Oid relid);
extern bool relation_is_callers(Oid relid);
extern bool relation_owned_and_usable(Oid relid);
extern bool server_uses_postgres_fdw(Oid server);
extern void relation_require_owner(Oid relid);
extern void relation_require_table(Oid relid, const char *argument);
extern void relation_lock(Oid relid, LOCKMODE mode);
extern void relation_lock_yielding(Oid relid, LOCKMODE mode);

extern List *relation_ancestors(Oid relid);
extern bool relation_is_within(Oid relid, Oid ancestor);
extern bool relation_is_attached(Oid relid, Oid ancestor);
extern bool relations_share_rows(Oid a, Oid b);
extern List *relation_family(Oid relid);
extern List *relation_line(Oid relid);
extern List *relation_heaps(Oid relid);
extern List *heaps_foreign(const List *heaps);

#endif
