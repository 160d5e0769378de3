/*
 * Keeping a cancel from being taken for a lock timeout.
 */
#ifndef RETENTION_CANCEL_H
#define RETENTION_CANCEL_H

extern void cancel_watch_begin(void);
extern void cancel_watch_end(void);
extern void cancel_check_missed(void);

#endif
