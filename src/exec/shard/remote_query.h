/*
 * Queries of our own inside postgres_fdw's remote transaction.
 */
#ifndef RETENTION_REMOTE_QUERY_H
#define RETENTION_REMOTE_QUERY_H

#include "base/statement.h"

extern Oid remote_server_of(Oid heap);
extern const char *remote_schema_name(Oid heap);
extern const char *remote_relation_name(Oid heap);
extern char *remote_table_name(Oid heap);
extern const char *remote_column_name(Oid heap, const char *name);
extern List *remote_one_per_server(const List *heaps);
extern Rows *remote_query(Oid heap, const List *types, const char *sql);
extern void remote_command(Oid heap, const char *command, int64 microseconds);
extern void remote_commit_durably(Oid heap);

#endif
