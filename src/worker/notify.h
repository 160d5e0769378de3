/*
 * Telling the launcher what a transaction did, once it has committed.
 */
#ifndef RETENTION_NOTIFY_H
#define RETENTION_NOTIFY_H

extern void notify_change(void);
extern void notify_write(Oid relid);

#endif
