/*
 * Reading a source so that no row is left behind below an incremental mark.
 */
#ifndef RETENTION_LATE_COMMITS_H
#define RETENTION_LATE_COMMITS_H

#include "ingest/source.h"

extern Store *late_commits_read(const Source *source, SourceRange *range, Oid target);

#endif
