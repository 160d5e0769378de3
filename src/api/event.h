/*
 * What each event trigger does first.
 */
#ifndef RETENTION_EVENT_H
#define RETENTION_EVENT_H

#include "fmgr.h"
#include "nodes/parsenodes.h"

extern Node *event_statement(FunctionCallInfo fcinfo);

#endif
