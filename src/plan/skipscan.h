/*
 * Listing distinct keys by skipping through an index.
 */
#ifndef RETENTION_SKIPSCAN_H
#define RETENTION_SKIPSCAN_H

#include "base/store.h"

extern Oid index_leading_with(Oid heap, const List *columns);
extern bool heaps_are_indexed(const List *heaps, const List *columns);
extern Store *skip_scan(const List *heaps, const List *columns);

#endif
