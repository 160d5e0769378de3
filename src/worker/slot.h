/*
 * A worker's side of the shared memory.
 */
#ifndef RETENTION_SLOT_H
#define RETENTION_SLOT_H

#include "datatype/timestamp.h"

extern Oid slot_take(int number);
extern void slot_report(TimestampTz next_due, bool finished);
extern bool slot_claim_table(Oid relid);
extern bool slot_other_has_table(Oid relid);
extern void slot_ask_for_tables(void);
extern bool slot_should_give_way(void);

#endif
