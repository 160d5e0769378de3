/*
 * The tables that holds' conditions read.
 */
#ifndef RETENTION_HOLD_READS_H
#define RETENTION_HOLD_READS_H

#include "metadata/hold.h"

extern List *holds_on_tables_read(const List *holds);

#endif
