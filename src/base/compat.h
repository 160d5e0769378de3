/*
 * The newest spelling of each server interface that changed between PostgreSQL 14 and 18.
 */
#ifndef RETENTION_COMPAT_H
#define RETENTION_COMPAT_H

#include "access/genam.h"
#include "catalog/pg_namespace.h"
#include "executor/executor.h"
#include "partitioning/partbounds.h"
#include "storage/lock.h"
#include "utils/acl.h"

#if PG_VERSION_NUM < 140000
#error "retention needs PostgreSQL 14 or later"
#endif

/* Before 15, an UPDATE that moves a row to another leaf sets off ON DELETE actions. */
#define ROW_MOVEMENT_DELETES (PG_VERSION_NUM < 150000)

#if PG_VERSION_NUM < 150000
#define parse_analyze_fixedparams parse_analyze
#define get_qual_from_partbound(parent, bound) get_qual_from_partbound(NULL, parent, bound)
#define MarkGUCPrefixReserved EmitWarningsOnPlaceholders
#define on_shmem_request(function, previous) function()
#else
#define on_shmem_request(function, previous)                                                       \
	((previous) = shmem_request_hook, shmem_request_hook = (function))
#endif

#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define rd_locator rd_node
#define schema_aclcheck pg_namespace_aclcheck
#define server_aclcheck pg_foreign_server_aclcheck
#define i64abs(value) ((value) < 0 ? -(value) : (value))
#else
#include "varatt.h"
#define schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#define server_aclcheck(server, role, mode)                                                        \
	object_aclcheck(ForeignServerRelationId, server, role, mode)
#endif

#if PG_VERSION_NUM < 170000
#define process_of_transaction(vxid) BackendIdGetProc((vxid).backendId)
#define process_transaction_number(process) ((process)->lxid)
#define TransamVariables ShmemVariableCache
#define LockHeldByMe(tag, mode, stronger) LockHeldByMe(tag, mode)
#else
#define process_of_transaction(vxid) ProcNumberGetProc((vxid).procNumber)
#define process_transaction_number(process) ((process)->vxid.lxid)
#endif

#if PG_VERSION_NUM < 180000
#define ExecutorRun(query, direction, count) ExecutorRun(query, direction, count, true)
#define index_beginscan(heap, index, snapshot, instrument, keys, orders)                           \
	index_beginscan(heap, index, snapshot, keys, orders)
#endif

#endif
