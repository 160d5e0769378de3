/*
 * Telling whether any other transaction has ended.
 */
#ifndef RETENTION_QUIET_H
#define RETENTION_QUIET_H

extern uint64 quiet_stamp(void);

#endif
