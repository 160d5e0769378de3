/*
 * The query from which an ingest takes its rows.
 */
#ifndef RETENTION_SOURCE_H
#define RETENTION_SOURCE_H

#include "base/column.h"
#include "base/store.h"

/* A column of the query, and the table's column that it fills. */
typedef struct SourceColumn
{
	const char *name;
	Column *target;
	Oid type; /* as it is read: the query's, or the table's where the query gives text */
} SourceColumn;

typedef struct Source
{
	char *sql; /* one query, without a semicolon */
	List *columns;
} Source;

/* Which of its rows to read.  The bounds are exact text, or NULL. */
typedef struct SourceRange
{
	const SourceColumn *column; /* NULL for all rows */
	bool only_new;				/* "column" must not be below "from", nor NULL */
	const char *from;
	const char *up_to;
} SourceRange;

extern Source *source_parse(const char *typed, Oid relid);
extern const SourceColumn *source_column(const Source *source, const char *target);
extern Store *source_read(const Source *source, const SourceRange *range);
extern char *source_greatest(Store *rows, const SourceColumn *column, const char *condition,
							 const char *so_far);
extern char *source_above_sql(const SourceColumn *column, const char *value, const char *mark,
							  bool or_equal);
extern int64 source_count_above(Store *rows, const SourceColumn *column, const char *mark,
								bool or_equal);

#endif
