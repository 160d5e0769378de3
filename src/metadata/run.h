/*
 * Stored runs: what is known of a partition beyond its rows.
 */
#ifndef RETENTION_RUN_H
#define RETENTION_RUN_H

#include "datatype/timestamp.h"

#include "base/store.h"

/* jsonb objects by column name, as text.  NULL where the policy has no such columns. */
typedef struct RunKey
{
	char *dataset;
	char *partition;
} RunKey;

typedef struct RunUse
{
	bool any;
	bool started; /* some run is partly purged, under a verdict that stands */
} RunUse;

extern Store *runs_store(const char *policy);
extern Store *runs_marked(const char *policy);
extern RunUse runs_in_use(const char *policy);
extern void runs_note_arrivals(const char *policy, Store *keys);
extern void runs_forget(Store *ids);
extern void runs_delete(const List *ids);
extern Rows *runs_not_after(const List *ids, const List *times);
extern Rows *runs_still_exported(const List *ids, const List *digests, const List *checksums);

extern int64 run_start_purge(const char *policy, const RunKey *key, const char *reason,
							 int64 checksum);
extern bool run_continue_purge(int64 id, const char *reason, int64 checksum);
extern void run_save_related_checksum(int64 id, int64 checksum);
extern bool run_lower_related_checksum(int64 id, int64 gone);
extern bool run_has_related_checksum(int64 id, int64 checksum);
extern void run_stop_purge(int64 id);
extern void runs_stop_purges(const char *policy, const char *dataset);
extern bool runs_delete_all(const char *policy);

extern void run_record(const char *policy, const RunKey *key, TimestampTz at);
extern bool run_mark_exported(const char *policy, const RunKey *key, int64 digest);

#endif
