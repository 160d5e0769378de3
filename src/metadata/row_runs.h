/*
 * The partly purged rows that version 1.0 may have left on record.
 */
#ifndef RETENTION_ROW_RUNS_H
#define RETENTION_ROW_RUNS_H

extern void row_runs_settle(const char *policy, bool nothing_is_due);

#endif
