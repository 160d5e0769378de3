/*
 * The rows of a source whose value equals the incremental mark.
 */
#ifndef RETENTION_TIES_H
#define RETENTION_TIES_H

#include "ingest/source.h"
#include "metadata/ingest.h"
#include "plan/rule.h"

extern Store *ties_leave_new(const Rule *rule, const char *in_dataset, const Source *source,
							 Mark *mark, Store *rows);
extern void ties_advance_mark(Mark *mark, const SourceColumn *column, Store *rows, bool replaces);

#endif
