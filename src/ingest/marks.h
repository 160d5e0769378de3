/*
 * Incremental marks: which rows of a source are new, and how far they raise the mark.
 */
#ifndef RETENTION_MARKS_H
#define RETENTION_MARKS_H

#include "ingest/source.h"
#include "metadata/ingest.h"
#include "plan/rule.h"

extern char *mark_is_plausible_sql(Oid type, const char *value);
extern bool mark_is_plausible(const SourceColumn *column, const char *value);
extern Store *mark_select_new(const Rule *rule, const char *in_dataset, const Source *source,
							  Mark *mark, Store *rows);
extern void mark_advance(Mark *mark, const SourceColumn *column, Store *rows, bool replaces);

#endif
