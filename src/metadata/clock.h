/*
 * The clocks of table TTLs, and the schemas whose new tables get a TTL.
 */
#ifndef RETENTION_CLOCK_H
#define RETENTION_CLOCK_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Clocks Clocks;

extern Clocks *clocks_load(const char *policy, Oid relid);
extern TimestampTz clock_started_at(const Clocks *clocks, Oid relid);
extern void clocks_start(const char *policy, const List *relids);
extern void clocks_restart(const List *parents, const List *relids);
extern void clocks_stop(const List *parents, const List *relids);
extern void clock_set_from_schema(const char *policy, Oid relid, bool from_schema);

extern char *ttl_name_of_table(Oid relid, bool only_from_schema);

/* schema_ttl.c */
extern Interval *schema_ttl_find(const char *schema);
extern bool schema_ttl_save(const char *schema, const Interval *ttl);
extern void schema_ttl_rename(const char *schema, const char *new_name);

#endif
