/*
 * The record of a pass, and what it leaves in its policy's status.
 */
#ifndef RETENTION_PASSES_H
#define RETENTION_PASSES_H

#include "metadata/policy.h"

typedef enum PassStatus
{
	PASS_DONE,
	PASS_MORE,
	PASS_BUSY,
	PASS_PAUSED,
	PASS_WAITING,
	PASS_STOPPED,
	PASS_FAILED,
	PASS_RUNNING
} PassStatus;

extern const char *const pass_status_names[];

typedef struct Counts
{
	int64 partitions;
	int64 rows;
	int64 related;
	int64 skipped;
	int64 batches;
} Counts;

typedef struct PassRecord
{
	int64 id; /* 0 until it is first stored */
	char *policy;
	char *relation;
	Oid owner;
	const Action *action;
	char *run_by;
	TimestampTz started_at;
	TimestampTz as_of;

	PassStatus status;
	Counts counts;
	char *detail;
	char *summary;		/* the detail without any value from a table, for monitors */
	char *method;		/* the paths that it used */
	TimestampTz cutoff; /* of expire_after or a TTL; or NO_TIME */
	const char *phase;
	int64 rows_estimated;	   /* -1 if unknown */
	TimestampTz overdue_since; /* when the oldest unit that it left fell due; or NO_TIME */
	bool skips_are_ordinary;   /* its skips are not reported by the health view */
	int64 period_count;		   /* how many periods overrides_from gave */

	bool clock_doubted;	   /* it began past its policy's clock_limit */
	bool limited;		   /* by name, with a row_limit: it brings no other pass forward */
	TimestampTz ends_wait; /* the policy's waiting_since, if it is by name; or NO_TIME */

	bool shared;   /* other processes add to its row too */
	Counts merged; /* the rows and batches that its row had when this process last saw it */
} PassRecord;

extern PassRecord *pass_record_create(const Policy *policy, TimestampTz as_of);
extern void pass_record_number(PassRecord *pass);
extern void pass_record_save(PassRecord *pass);
extern void pass_record_merge(PassRecord *pass);
extern void pass_record_start(PassRecord *pass);
extern void pass_record_finish(PassRecord *pass);
extern void pass_record_finish_aside(PassRecord *pass);
extern void passes_close_interrupted(const char *policy);

#endif
