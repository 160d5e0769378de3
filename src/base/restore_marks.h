/*
 * What the data directory tells of restores from a physical backup.
 */
#ifndef RETENTION_RESTORE_MARKS_H
#define RETENTION_RESTORE_MARKS_H

#include "nodes/pg_list.h"

extern void restore_marks_note_start(void);
extern const List *restore_marks(void);

#endif
