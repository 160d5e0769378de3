/*
 * Forgetting tables that are gone.
 */
#ifndef RETENTION_DROPPED_H
#define RETENTION_DROPPED_H

extern void dropped_forget_missing(void);

#endif
