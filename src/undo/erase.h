/*
 * Erasing chosen rows from the undo store.
 */
#ifndef RETENTION_UNDO_ERASE_H
#define RETENTION_UNDO_ERASE_H

extern int64 undo_erase(Oid relid, const char *condition);

#endif
