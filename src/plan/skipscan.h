/*
 * Listing distinct keys by skipping through an index.
 */
#ifndef RETENTION_SKIPSCAN_H
#define RETENTION_SKIPSCAN_H

#include "base/store.h"

extern Store *skip_scan(const List *heaps, const List *columns);

#endif
