/*
 * A worker's side of the shared memory.
 */
#ifndef RETENTION_SLOT_H
#define RETENTION_SLOT_H

#include "worker/shmem.h"

extern Oid slot_take(int number);
extern void slot_report(TimestampTz next_due, bool finished);
extern bool slot_claim_table(Oid relid, Oid owner);
extern void slot_report_turn(TimestampTz pass_started, TimestampTz turn_ends);
extern bool slot_other_has_table(Oid relid);
extern void slot_ask_for_tables(void);
extern bool slot_should_give_way(void);
extern WorkerOrder slot_order(void);

extern bool slot_is_extra(void);
extern int slot_workers_of(Oid owner);
extern bool slot_seek_room(void);

#endif
