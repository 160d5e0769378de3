/*
 * The fast path of a plain row purge or move: forward cursors that delete range by range.
 */
#ifndef RETENTION_SWEEP_H
#define RETENTION_SWEEP_H

#include "exec/sweep_cursor.h"
#include "exec/work.h"

typedef struct Sweep Sweep;

extern Sweep *sweep_open(Work *work, const Leaves *leaves);
extern bool sweep_step(Sweep *sweep);
extern bool sweep_has_heaps(const Sweep *sweep);
extern bool sweep_left_rows(const Sweep *sweep);
extern void sweep_note_overdue(Work *work, const Sweep *sweep);

/* For a process that helps with another's sweep, whose cursor is work->sharing.cursor. */
extern Sweep *sweep_join(Work *work);
extern bool sweep_has_work(const Sweep *sweep);
extern void sweep_help(Sweep *sweep);

#endif
