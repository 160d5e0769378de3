/*
 * The query nodes that a data node knows, and the right to connect to them.
 */
#ifndef RETENTION_NODE_H
#define RETENTION_NODE_H

#include "base/login.h"

#define LOCAL_NODE "local"

typedef struct QueryNode
{
	char *name; /* a foreign server's, or LOCAL_NODE */
	char *column;
	char *source; /* its name for the table; NULL for the local node */
} QueryNode;

extern List *nodes_of(Oid relid, const char *column);
extern List *nodes_columns(Oid relid);
extern Oid nodes_find_table(const List *relids);
extern void node_register(Oid relid, const QueryNode *node);
extern bool node_unregister(Oid relid, const char *server);

extern Login *node_login(const char *name, Oid role, Oid relid);

#endif
