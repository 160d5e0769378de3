/*
 * One step of a pass: its locks, its role and its snapshot.
 */
#ifndef RETENTION_PASS_STEP_H
#define RETENTION_PASS_STEP_H

#include "pass/pass.h"

#define NOTE_BUSY "another pass is working on %s"

typedef struct Pass
{
	Work work;
	const PassRequest *request;
	const Engine *engine;
	Oid relid;
	TimestampTz created_at;
	bool read_only;

	RuleTerms terms;
	struct Masking *masking;
	MemoryContext caller;
	MemoryContext rule_context;
	MemoryContext step_context;
	uint64 generation; /* of the catalogs when the rule was bound; 0 to bind it again */
	List *hold_roots;
	bool claimed;
	List *session_locks;
	bool aborted; /* a commit has failed, which released "session_locks" */
	bool constraints_named;
	List *deferred; /* constraints that the pass has made immediate in its caller's transaction */

	bool helpers_launched; /* it has asked for helpers, which it does once */

	PassStatus halted; /* why no more steps may be taken, or PASS_RUNNING */
	bool interrupted;  /* a signal has undone a step, which halts the pass */
	int methods_saved; /* how many of the ledger's methods the record has */
} Pass;

extern Pass *pass_create(const Policy *policy, const PassRequest *request);
extern ErrorData *pass_step(Pass *pass, PassReader body, void *arg);
extern bool pass_excuse_holds(Pass *pass);
extern const char *pass_why_held_back(const Pass *pass, const Policy *policy, PassStatus *status);
extern void pass_check_policy(Pass *pass);
extern bool pass_must_abort(Pass *pass);

#endif
