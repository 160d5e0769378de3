/*
 * Running one pass of one policy.
 */
#ifndef RETENTION_PASS_H
#define RETENTION_PASS_H

#include "exec/work.h"
#include "metadata/private.h"

typedef struct PassRequest
{
	TimestampTz as_of; /* NO_TIME for the moment at which the pass starts */
	int64 row_limit;
	TimestampTz deadline;	   /* NO_TIME for none */
	TimestampTz window_closes; /* DT_NOEND for never */
	bool named;		 /* the caller asked for this policy, so even "paused" is worth a record */
	bool unattended; /* the worker, due_only or '*', which leave a waiting policy alone */
	const char *supersede; /* see RuleTerms */

	/*
	 * For the worker.  Each says why to end as "more", or NULL.  must_stop is asked between
	 * batches, in no transaction.  must_abort is asked after an interrupt and while helpers are
	 * awaited, and its reason is one for which a batch is undone.
	 */
	const char *(*must_stop)(bool has_done_batch);
	const char *(*must_abort)(void);
} PassRequest;

#define PASS_REQUEST_DEFAULTS                                                                      \
	{                                                                                              \
		.as_of = NO_TIME, .row_limit = NO_LIMIT, .deadline = NO_TIME, .window_closes = DT_NOEND    \
	}

/* Gets a bound rule, as the table's owner, with a snapshot active, in a short-lived context. */
typedef void (*PassReader)(Work *work, void *arg);

/* The caller has checked its rights.  Results are allocated in the caller's memory context. */
extern PassRecord *pass_apply(const Policy *policy, const PassRequest *request);
extern PassRecord *pass_apply_batched(const char *name, const PassRequest *request,
									  ErrorData **error);
extern PassRecord *pass_predict(const Policy *policy, const PassRequest *request);
extern PassRecord *pass_read(const Policy *policy, const PassRequest *request, PassReader reader,
							 void *arg);
extern PassRecord *pass_new_record(const Policy *policy, const PassRequest *request);

#endif
