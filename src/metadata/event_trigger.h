/*
 * What all event triggers share.
 */
#ifndef RETENTION_EVENT_TRIGGER_H
#define RETENTION_EVENT_TRIGGER_H

#include "fmgr.h"
#include "nodes/parsenodes.h"

extern bool event_is_start(FunctionCallInfo fcinfo);
extern bool event_detaches(const AlterTableStmt *statement, const AlterTableCmd *command,
						   Oid *parent, Oid *child);
extern bool event_is_restoring(void);
extern Datum event_handle(FunctionCallInfo fcinfo, void (*handler)(Node *statement));

#endif
