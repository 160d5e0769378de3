/*
 * The tables that holds' conditions read.
 */
#ifndef RETENTION_HOLD_READS_H
#define RETENTION_HOLD_READS_H

#include "metadata/hold.h"

/* In a query on holds: it may read another table.  A table shows in a fingerprint as a bare OID. */
#define HOLD_MAY_READ "coalesce(fingerprint ~ '(^| )[0-9]+( |$)|[(]', condition ~* '[(]')"

extern List *holds_on_tables_read(const List *holds);

#endif
