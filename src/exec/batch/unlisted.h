/*
 * Rows that have gone with a batch, though it had not listed them.
 */
#ifndef RETENTION_UNLISTED_H
#define RETENTION_UNLISTED_H

#include "exec/change.h"

extern bool unlisted_may_be_gone(Oid relid, int64 listed);
extern void unlisted_check(const Change *change, const int64 *listed);
extern void unlisted_record(const Change *change, const int64 *listed, Ledger *ledger);

#endif
