/*
 * A worker's side of the board.
 */
#ifndef RETENTION_SLOT_H
#define RETENTION_SLOT_H

#include "datatype/timestamp.h"

extern Oid seat_take(int number);
extern void seat_report(TimestampTz next_due, bool finished);
extern bool seat_claim_table(Oid relid);
extern bool seat_other_has_table(Oid relid);
extern void seat_ask_for_tables(void);
extern bool seat_should_give_way(void);

#endif
