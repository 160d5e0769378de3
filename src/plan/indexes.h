/*
 * Finding the indexes that can serve a lookup by given columns.
 */
#ifndef RETENTION_INDEXES_H
#define RETENTION_INDEXES_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern int index_column_place(Relation index, int position, const List *columns);
extern Oid index_leading_with(Oid heap, const List *columns);
extern bool heaps_are_indexed(const List *heaps, const List *columns);
extern bool heaps_have_expression_index(const List *heaps);

#endif
