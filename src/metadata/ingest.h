/*
 * What ingests remember of a dataset: its last run number, and its incremental marks.
 */
#ifndef RETENTION_INGEST_H
#define RETENTION_INGEST_H

#include "metadata/policy.h"

#define MARK_ROWS_UNKNOWN (-1)

/* The greatest value ever ingested into a column. */
typedef struct Mark
{
	char *column;
	char *value; /* as text, printed under fixed settings */
	int64 rows;	 /* how many were ingested with that value, or MARK_ROWS_UNKNOWN */
} Mark;

extern int64 ingest_take_turn(const char *policy, const char *dataset);
extern int64 ingest_last_run(int64 id, const Policy *policy, const char *run_column);
extern void ingest_save_run(int64 id, int64 run);
extern List *ingest_marks(int64 id);
extern void ingest_save_mark(int64 id, const Mark *mark);

#endif
