/*
 * The size rule.
 *
 * In each round every dataset gives up its oldest unit that nothing keeps.  So a unit's round is
 * the number of such units before it in its dataset, and the rule takes a prefix of all units in
 * the order of round and age: two running sums do the work of the loop.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "plan/size.h"

/* The units "u" that the rule might take. */
char *
size_candidate_sql(void)
{
	return psprintf("(u.reason = %d AND u.kept_by = %d AND NOT u.newest)", REASON_NOT_EXPIRED,
					REASON_NONE);
}

/*
 * A condition for the units "u" that a dataset can give up.  Units that are archived already count
 * too: their rows stay in place, so each pass would otherwise archive as many again.
 */
static char *
gives_sql(void)
{
	return psprintf("(u.reason = %d AND u.kept_by IN (%d, %d) AND NOT u.newest)",
					REASON_NOT_EXPIRED, REASON_NONE, REASON_ARCHIVED);
}

/* The rows that are left once the units that are due have gone. */
static int64
rows_left(const Rule *rule, const PassPlan *plan)
{
	int64 rows = rule->terms.slice.newer_rows;

	for (Reason reason = REASON_NONE; reason < REASON_FIRST_DUE; reason++)
		rows += reason != REASON_ARCHIVED ? plan->tally[reason].rows : 0;
	return rows;
}

/* Mark the units that the size rule takes.  The plan's store must have every unit, counted. */
void
size_apply(const Rule *rule, PassPlan *plan)
{
	const Policy *policy = rule->policy;
	int64 target = policy_size_target(policy);
	int split = list_length(rule->dataset);
	List *keys = units_key_values("u", split, plan->units->desc->natts - UNIT_KEYS - split);
	Statement *statement = statement_create();
	char *gives = gives_sql();
	const char *before = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING";
	char *rounds;
	char *reached;

	plan_recount(plan);
	plan->shrinking = rows_left(rule, plan) > plan->size_start;
	if (!plan->shrinking)
		return;

	rounds = psprintf(
		"SELECT u.*, count(*) FILTER (WHERE %s) OVER w AS round, u.reason = %d AND NOT u.newest AND "
		"sum(u.rows) OVER (PARTITION BY u.dataset) - coalesce(sum(u.rows) FILTER (WHERE %s) OVER w, 0) > " INT64_FORMAT
		" AS open FROM %s u WHERE NOT %s "
		"WINDOW w AS (PARTITION BY u.dataset ORDER BY u.number %s)",
		gives, REASON_NOT_EXPIRED, gives, policy_int(policy, OPT_MIN_DATASET_ROWS),
		statement_source(statement, plan->units),
		sql_or(units_due_sql(), psprintf("u.reason = %d", REASON_ARCHIVED)), before);
	reached =
		psprintf("SELECT u.*, u.open AND coalesce(sum(u.rows) FILTER (WHERE u.open AND %s) OVER "
				 "(ORDER BY u.round, u.time, %s NULLS FIRST, u.number %s), 0) < " INT64_FORMAT
				 " AS reached FROM (%s) u",
				 gives, strings_join(keys, " NULLS FIRST, "), before,
				 rows_left(rule, plan) - target, rounds);

	/* Rows that tie and have no key share the fate of the one that stays. */
	if (rule->partition == NIL && !rule->order_is_total)
		reached = psprintf(
			"SELECT u.number, u.kept_by, u.reached AND bool_and(u.reached OR u.reason <> %d OR "
			"NOT (%s OR u.newest)) OVER (PARTITION BY u.dataset, %s) AS reached FROM (%s) u",
			REASON_NOT_EXPIRED, gives, strings_join(keys, ", "), reached);
	plan->units = units_mark(
		plan->units,
		statement_store(
			statement,
			psprintf("SELECT u.number, coalesce(nullif(u.kept_by, %d), %d), NULL::bigint "
					 "FROM (%s) u WHERE u.reached ORDER BY 1",
					 REASON_NONE, REASON_MAX_TOTAL_ROWS, reached)));
}
