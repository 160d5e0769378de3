/*
 * What holds' conditions read: other tables, and the session.
 */
#ifndef RETENTION_HOLD_READS_H
#define RETENTION_HOLD_READS_H

#include "base/expression.h"
#include "metadata/hold.h"

extern List *holds_on_tables_read(const List *holds);
extern bool hold_reads_session(const Hold *hold, const Expression *condition);

#endif
