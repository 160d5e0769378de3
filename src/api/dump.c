/*
 * What pg_dump asks of each policy and hold: do its names still mean what they did?
 *
 * These never fail a dump.  Where the answer is not known it is no, which keeps rows.
 */
#include "postgres.h"

#include "fmgr.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/srf.h"
#include "plan/holds.h"
#include "plan/rule_bind.h"

/* A parallel dump's worker can be queued behind DDL that waits for the dump. */
#define WAIT_MILLISECONDS 2000

typedef struct Question
{
	FunctionCallInfo fcinfo;
	bool sound;
} Question;

PG_FUNCTION_INFO_V1(retention_policy_is_sound);
PG_FUNCTION_INFO_V1(retention_hold_is_sound);

static void
ask_policy(void *arg)
{
	Question *question = arg;
	Policy *policy = policy_find(argument_text(question->fcinfo, 0));
	RoleSwitch role;

	if (policy == NULL)
		return;
	if (!policy_is_ttl(policy))
	{
		relation_lock(policy->relid, AccessShareLock);
		policy_enter(policy, &role);
		rule_check_fingerprint(rule_bind(policy, &(RuleTerms){0}));
		role_leave(&role);
	}
	question->sound = true;
}

static void
ask_hold(void *arg)
{
	Question *question = arg;
	const Hold *hold = hold_find(DatumGetInt64(question->fcinfo->args[0].value));

	question->sound = hold != NULL && (hold->condition == NULL ||
									   hold_is_unchanged(hold, hold_bind_condition(hold, 0)));
}

/*
 * Run "ask" without keeping its locks, and return its verdict.  Until the extension is updated this
 * library cannot read the private tables, and says yes.
 */
static Datum
answer(FunctionCallInfo fcinfo, AttemptBody ask)
{
	Question question = {fcinfo, false};
	int level;

	if (!extension_fits_library())
		PG_RETURN_BOOL(true);
	level = settings_push();
	settings_set_lock_timeout(WAIT_MILLISECONDS);
	(void) rehearse(ask, &question);
	settings_pop(level);
	PG_RETURN_BOOL(question.sound);
}

Datum
retention_policy_is_sound(PG_FUNCTION_ARGS)
{
	return answer(fcinfo, ask_policy);
}

Datum
retention_hold_is_sound(PG_FUNCTION_ARGS)
{
	return answer(fcinfo, ask_hold);
}
