/*
 * The plan of a pass: which units go, and why the others stay.
 *
 * A preview, a dry run and a real pass all make the same plan, under one snapshot.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "metadata/period_count.h"
#include "metadata/private.h"
#include "plan/causes.h"
#include "plan/dependencies.h"
#include "plan/detach.h"
#include "plan/listing.h"
#include "plan/listing_subset.h"
#include "plan/overrides.h"
#include "plan/related_rows.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"
#include "plan/size.h"
#include "plan/time_census.h"
#include "plan/verdict.h"

/* A limit for settle_kept_by_others().  The batches find whatever further looks would. */
#define MAX_LOOKS 10

void
tally_merge(Tally *tally, const Tally *more)
{
	tally->units += more->units;
	tally->rows += more->rows;
	if (!more->dated)
		return;
	tally->oldest = tally->dated ? Min(tally->oldest, more->oldest) : more->oldest;
	tally->newest = tally->dated ? Max(tally->newest, more->newest) : more->newest;
	tally->dated = true;
}

void
tally_add(Tally *tally, const Unit *unit)
{
	tally_merge(tally, &(Tally){1, Max(unit->rows, 0), unit->dated, unit->time, unit->time});
}

/* Bring the tallies up to date after marking units. */
void
plan_recount(PassPlan *plan)
{
	memcpy(plan->tally, plan->passed_over, sizeof(plan->tally));
	store_rewind(plan->units);
	while (store_next(plan->units))
	{
		Unit unit;

		units_read(plan->units->row, &unit);
		tally_add(&plan->tally[unit.reason], &unit);
	}
	store_rewind(plan->units);
}

Tally
plan_due(const PassPlan *plan)
{
	Tally due = {0};

	for (Reason reason = REASON_FIRST_DUE; reason < REASON_COUNT; reason++)
		tally_merge(&due, &plan->tally[reason]);
	return due;
}

static int64
count_rows(const Rule *rule)
{
	return statement_int(NULL, psprintf("SELECT count(*) FROM %s t%s", rule->table,
										sql_where(rule_sql_scope(rule))));
}

/* The time after which a dated row can neither go nor be counted as skipped; or NO_TIME. */
static TimestampTz
latest_cutoff(const Rule *rule, const PassPlan *plan, Store *overrides)
{
	TimestampTz latest = rule->cutoff;
	bool all = plan->purpose == PLAN_TO_PREVIEW || rule_ranks(rule) || rule->time == NULL ||
			   rule->expire_if != NULL;

	while (overrides != NULL && store_next(overrides))
	{
		const TupleTableSlot *row = overrides->row;

		all |= !row->tts_isnull[OVERRIDE_UNREADABLE] &&
			   DatumGetBool(row->tts_values[OVERRIDE_UNREADABLE]);
		if (!row->tts_isnull[OVERRIDE_CUTOFF])
			latest = Max(latest, DatumGetTimestampTz(row->tts_values[OVERRIDE_CUTOFF]));
	}
	if (overrides != NULL)
		store_rewind(overrides);
	return all ? NO_TIME : latest;
}

/*
 * Count the datasets that overrides_from gives a period, and stop the plan if far too few have one.
 */
static void
check_period_count(const Rule *rule, PassPlan *plan, Store *overrides)
{
	Assert(overrides != NULL);
	while (store_next(overrides))
		plan->period_count += DatumGetBool(overrides->row->tts_values[OVERRIDE_QUERIED]);
	store_rewind(overrides);
	plan->stopped = period_count_shortfall(rule->policy->name, plan->period_count);
	plan->lacks_periods = plan->stopped != NULL;
}

static void
count_omitted(const Rule *rule, PassPlan *plan, TimestampTz cutoff)
{
	TimeCensus census = census_of_table(rule, cutoff);

	plan->omits_undated = true;
	plan->passed_over[REASON_UNDATED] = (Tally){.units = census.undated, .rows = census.undated};
	plan->passed_over[REASON_FUTURE] = census.future;
}

static void
judge_units(const Rule *rule, const Leaves *leaves, PassPlan *plan, bool limited)
{
	Store *overrides = rule->has_overrides ? overrides_resolve(rule) : NULL;
	TimestampTz cutoff = latest_cutoff(rule, plan, overrides);
	Judge *judge;

	if (policy_has(rule->policy, OPT_OVERRIDES_FROM) && rule->terms.supersede == NULL)
		check_period_count(rule, plan, overrides);
	judge = judge_create(rule, leaves, plan, overrides);
	if (rule->partition == NIL)
	{
		Statement *statement = statement_create();
		char *subset = plan->purpose != PLAN_TO_PREVIEW && setting_fast_paths
						   ? listing_subset_sql(rule, statement)
						   : NULL;
		bool only_met = plan->purpose != PLAN_TO_PREVIEW && rule_goes_by_condition(rule);

		plan->counted = true;
		statement_run(statement, listing_rows_sql(rule, subset, cutoff, only_met, limited),
					  judge_listed, judge);
		if (listing_omits_undated(rule, cutoff))
			count_omitted(rule, plan, cutoff);
	}
	else
	{
		Store *listed = listing_partitions(rule, plan,
										   plan->purpose != PLAN_TO_APPLY || limited ||
											   plan->sized || leaves->detaches ||
											   policy_has(rule->policy, OPT_STOP_ABOVE_PERCENT));

		while (store_next(listed))
			judge_listed(listed->row, judge);
		store_close(listed);
	}
	judge_finish(judge);
	store_close(overrides);
	if (rule->partition != NIL && rule->dataset != NIL && rule->has_time && plan->units->count > 1)
		plan->units = units_by_time(plan->units);
}

/* A query for "list" over the rows of the units that meet "which". */
static char *
rows_of_units_sql(const Rule *rule, const PassPlan *plan, Statement *statement, const char *list,
				  const char *which)
{
	return units_join_sql(rule, plan->patterns, list, statement_source(statement, plan->units),
						  rule->table, which);
}

static RelatedRows *
reach_units(const Rule *rule, const PassPlan *plan, const char *which, bool complete)
{
	Statement *statement = statement_create();

	if (rule->assignments != NIL && rule->partition != NIL)
		which =
			psprintf("CASE WHEN %s THEN NOT %s END AND %s", which, rule_at_target_sql(rule), which);
	return related_rows_from(
		rule,
		statement_store(statement,
						rows_of_units_sql(rule, plan, statement,
										  related_rows_select_list(rule, "u.number"), which)),
		complete);
}

/*
 * Mark the due units that a hold or a reference keeps.  False if there is none.
 *
 * With "candidates", the units that the size rule might take are marked too.  It is not certain
 * that they go, so no other unit can count on that.
 */
static bool
mark_kept_by_others(const Rule *rule, PassPlan *plan, bool candidates)
{
	Statement *statement = statement_create();
	KeptSearch search = {.causes = plan->causes};
	RelatedRows *reach;
	Store *kept;
	bool any;

	if (plan->units->count == 0 || !graph_may_keep(rule->graph))
		return false;
	if (candidates)
		search.reliable = statement_store(
			statement, psprintf("SELECT number FROM %s u WHERE %s",
								statement_source(statement, plan->units), units_due_sql()));
	reach = reach_units(rule, plan,
						sql_or(units_due_sql(), candidates ? size_candidate_sql() : NULL), false);
	kept = related_rows_find_kept(reach, &search);
	any = kept->count > 0;
	plan->units = units_mark(plan->units, kept);
	plan->causes = search.causes;
	store_close(plan->needs);
	plan->needs = search.needs;
	store_close(search.reliable);
	related_rows_close(reach);
	return any;
}

/* Put each unit after those that it waits for, so that every batch is complete in itself. */
static void
order_by_needs(const Rule *rule, PassPlan *plan)
{
	Store *order;

	if (rule->graph->ordered && plan->units->count > 0)
	{
		RelatedRows *due = plan_reach_due(rule, plan, false);

		related_rows_add_order(due, &plan->needs);
		related_rows_close(due);
	}
	if (plan->needs == NULL)
		return;
	order = dependencies_order(plan->needs, plan->numbered, &plan->tied);
	if (order != NULL)
		plan->units = units_in_order(plan->units, order);
	store_close(order);
}

/*
 * Repeat mark_kept_by_others() until it finds no more.  A unit that stays keeps its related rows,
 * and those may in turn keep another unit, whose cascade would reach them.
 */
static void
settle_kept_by_others(const Rule *rule, PassPlan *plan)
{
	int looks = rule->graph->interdependent && rule->graph->related_count > 0 ? MAX_LOOKS : 1;

	while (looks-- > 0 && mark_kept_by_others(rule, plan, false))
		;
}

/* Keep the rows that an earlier plan of this pass found referenced; see Precedent. */
static void
mark_referenced_before(PassPlan *plan, Store *referenced)
{
	Statement *statement = statement_create();

	plan->units = units_mark(
		plan->units,
		statement_store(
			statement,
			psprintf(
				"SELECT u.number, %d, NULL::bigint FROM %s u WHERE %s AND (heap, tid, version::text) IN (TABLE %s) ORDER BY 1",
				REASON_REFERENCED, statement_source(statement, plan->units),
				sql_or(units_due_sql(), size_candidate_sql()),
				statement_source(statement, referenced))));
}

/* Mark the due partitions that are at their target already, or whose target key is invalid. */
static void
mark_archived(const Rule *rule, PassPlan *plan)
{
	Statement *statement = statement_create();
	char *source = statement_source(statement, plan->units);
	char *list = psprintf("u.number, NOT %s AS pending, CASE WHEN NOT %s THEN %s END AS bad",
						  rule_at_target_sql(rule), rule_at_target_sql(rule),
						  sql_or_else(rule_bad_target_sql(rule), "false"));
	bool by_key = rule_archives_by_key(rule);
	char *rows = by_key ? psprintf("SELECT %s FROM %s WHERE %s AND u.rows IS DISTINCT FROM 0", list,
								   units_as_rows_sql(rule, source), units_due_sql())
						: rows_of_units_sql(rule, plan, statement, list, units_due_sql());

	plan->units = units_mark(
		plan->units,
		statement_store(
			statement,
			psprintf(
				"SELECT u.number, CASE WHEN bool_or(r.pending) IS NOT TRUE THEN %d "
				"WHEN bool_or(r.bad) THEN %d END, %s FROM %s u LEFT JOIN (%s) r USING (number) "
				"WHERE %s GROUP BY 1 ORDER BY 1",
				REASON_ARCHIVED, REASON_REFUSED,
				by_key ? "NULL::bigint" : "nullif(count(*) FILTER (WHERE r.pending), 0)", source,
				rows, units_due_sql())));
}

typedef struct ArchivedSearch
{
	const Rule *rule;
	const PassPlan *plan;
	Store *marks;
} ArchivedSearch;

static void
find_undated_archived(void *arg)
{
	ArchivedSearch *search = arg;
	const Rule *rule = search->rule;
	Statement *statement = statement_create();
	char *undated = psprintf("u.reason = %d", REASON_UNDATED);
	char *list = psprintf("u.number, %s AS archived", rule_at_target_sql(rule));
	char *rows =
		rule_archives_by_key(rule)
			? psprintf("SELECT %s FROM %s WHERE %s", list,
					   units_as_rows_sql(rule, statement_source(statement, search->plan->units)),
					   undated)
			: rows_of_units_sql(rule, search->plan, statement, list, undated);

	search->marks = statement_store(
		statement, psprintf("SELECT number, %d, NULL::bigint FROM (%s) r GROUP BY 1 "
							"HAVING bool_and(archived) ORDER BY 1",
							REASON_ARCHIVED, rows));
}

/*
 * Mark as archived the undated partitions that are at their target, since a target key need not be
 * a date.  If archive_set fails on such keys, they stay undated.
 */
static void
mark_undated_archived(const Rule *rule, PassPlan *plan)
{
	ArchivedSearch search = {.rule = rule, .plan = plan};

	plan_recount(plan);
	if (plan->tally[REASON_UNDATED].units > 0 &&
		attempt_unless_locked(find_undated_archived, &search) == NULL)
		plan->units = units_mark(plan->units, search.marks);
}

/* Count the rows of the uncounted partitions that meet "which". */
static void
count_partitions(const Rule *rule, PassPlan *plan, const char *which)
{
	Statement *statement = statement_create();

	plan->units = units_mark(
		plan->units,
		statement_store(
			statement,
			psprintf("SELECT number, NULL::integer, count(*) FROM (%s) r GROUP BY 1 ORDER BY 1",
					 rows_of_units_sql(rule, plan, statement, "u.number",
									   sql_and("u.rows IS NULL", which)))));
	plan_recount(plan);
}

/*
 * Mark the held partitions among those that wait for their leaf.  A listing from an index leaves
 * holds to the batches, and no batch would look at these partitions.
 */
static void
mark_held_while_waiting(const Rule *rule, PassPlan *plan)
{
	Statement *statement = statement_create();
	char *list = psprintf("u.number, %s AS flags", rule_sql_keep_flags(rule));
	Store *held = statement_store(
		statement, psprintf("SELECT number, %d, count(*), max(flags) FROM (%s) r GROUP BY 1 "
							"HAVING bit_or(flags) & %d = %d ORDER BY 1",
							REASON_HOLD,
							rows_of_units_sql(rule, plan, statement, list,
											  psprintf("u.reason = %d", REASON_LEAF_WAITS)),
							FLAG_HELD | FLAG_KEPT, FLAG_HELD));

	while (store_next(held))
		plan->causes = causes_add(plan->causes, REASON_HOLD,
								  cause_of_flags(DatumGetInt32(held->row->tts_values[3])));
	store_rewind(held);
	plan->units = units_mark(plan->units, held);
	plan_recount(plan);
}

/* For a plan that was listed without counting: count the rows of the skipped partitions. */
static void
count_skipped(const Rule *rule, PassPlan *plan)
{
	char *which = NULL;

	if (plan->tally[REASON_LEAF_WAITS].units > 0 && rule_sql_held(rule) != NULL)
		mark_held_while_waiting(rule, plan);
	for (Reason reason = REASON_NONE; reason < REASON_FIRST_DUE; reason++)
	{
		if (reason_is_skip(reason) && plan->tally[reason].units > 0)
			which = sql_or(which, psprintf("u.reason = %d", reason));
	}
	if (which != NULL)
		count_partitions(rule, plan, which);
}

/* Stop the plan if it would take more of the table than stop_above_percent allows. */
static void
check_share(const Rule *rule, PassPlan *plan)
{
	Datum limit = rule->policy->options[OPT_STOP_ABOVE_PERCENT].value;
	char *percent = DatumGetCString(DirectFunctionCall1(numeric_out, limit));
	int64 due = plan_due(plan).rows;
	int64 all = count_rows(rule);

	if (statement_int(NULL, psprintf("SELECT (" INT64_FORMAT "::numeric * 100 > %s * " INT64_FORMAT
									 "::numeric)::integer",
									 due, percent, all)))
		plan->stopped = psprintf(
			"it would take " INT64_FORMAT " of %s (%.1f%%), and stop_above_percent is %s", due,
			count_text(all, "row", "rows"), 100.0 * (double) due / (double) Max(all, 1), percent);
}

/*
 * Judge the policy's units.  The caller has entered the policy's role and pushed a snapshot.
 *
 * If "limited" is set, rows are in order of time and partitions are counted, as row_limit needs,
 * even where the rule does not.  "precedent" is zeros for the first plan of a pass.
 */
PassPlan *
plan_make(const Rule *rule, const Leaves *leaves, PlanPurpose purpose, bool limited,
		  const Precedent *precedent)
{
	const Policy *policy = rule->policy;
	PassPlan *plan = palloc0(sizeof(PassPlan));

	plan->purpose = purpose;
	plan->holds_hash = rule->graph->holds_hash;
	plan->size_start =
		precedent->shrinking ? policy_size_target(policy) : policy_int(policy, OPT_MAX_TOTAL_ROWS);
	plan->sized = policy_has(policy, OPT_MAX_TOTAL_ROWS) && !rule->terms.slice.unsized &&
				  count_rows(rule) + rule->terms.slice.newer_rows > plan->size_start;
	plan->units = units_open(
		rule->partition != NIL || plan->sized || rule->foreign ? listing_keys(rule) : NIL);
	plan->keepers = units_open(listing_keys(rule));
	judge_units(rule, leaves, plan, limited);
	if (rule->assignments != NIL && rule->partition != NIL)
		mark_undated_archived(rule, plan);
	if (precedent->referenced != NULL)
		mark_referenced_before(plan, precedent->referenced);

	if (plan->sized)
	{
		mark_kept_by_others(rule, plan, true);
		size_apply(rule, plan);
	}
	if (rule->assignments != NIL && rule->partition != NIL && plan->units->count > 0)
	{
		/* "hold" comes before "refused". */
		if (plan->purpose == PLAN_TO_PREVIEW)
			mark_kept_by_others(rule, plan, false);
		mark_archived(rule, plan);
	}
	do
	{
		settle_kept_by_others(rule, plan);
		if (leaves->detaches)
			detach_mark_waiting(rule, leaves, plan);
	} while (rule->terms.narrow != NULL && rule->terms.narrow(plan, rule->terms.narrow_arg));
	if (purpose != PLAN_TO_PREVIEW)
		order_by_needs(rule, plan);
	store_close(plan->needs);
	plan->needs = NULL;
	plan_recount(plan);
	if (!plan->counted)
		count_skipped(rule, plan);
	if (plan->stopped == NULL && policy_has(policy, OPT_STOP_ABOVE_PERCENT) &&
		rule->terms.slice.condition == NULL && plan_due(plan).rows > 0)
		check_share(rule, plan);
	return plan;
}

/* Record what later plans of the pass must respect.  No batch of this plan may have run yet. */
void
plan_set_precedent(const Rule *rule, const PassPlan *plan, Precedent *precedent)
{
	Statement *statement = statement_create();

	precedent->shrinking |= plan->shrinking;
	if (precedent->referenced == NULL && rule->partition == NIL && rule->graph->loops)
		precedent->referenced = statement_store(
			statement,
			psprintf("SELECT heap, tid, version::text FROM %s WHERE %d IN (reason, kept_by)",
					 statement_source(statement, plan->units), REASON_REFERENCED));
}

/* Are these two units in one cycle, which cannot be split? */
bool
plan_ties(const PassPlan *plan, int64 a, int64 b)
{
	int64 unit = Min(a, b);

	while (plan->tied != NULL && unit < Max(a, b) && bms_is_member((int) unit, plan->tied))
		unit++;
	return plan->tied != NULL && unit == Max(a, b);
}

/* How many units go together, from this one on. */
int64
plan_cycle_length(const PassPlan *plan, int64 first)
{
	int64 last = first;

	while (plan_ties(plan, last, last + 1))
		last++;
	return last - first + 1;
}

/* Take out the due units that a pass with this row_limit would leave.  Their rows are counted. */
void
plan_limit(PassPlan *plan, int64 row_limit)
{
	Store *taken = store_open(plan->units->desc);
	int64 rows = 0;
	bool reached = false;

	for (store_rewind(plan->units); store_next(plan->units);)
	{
		Unit unit;

		units_read(plan->units->row, &unit);
		if (reason_is_due(unit.reason) && !reached &&
			!plan_ties(plan, unit.number - 1, unit.number))
			reached =
				rows + (OidIsValid(unit.row.heap) ? plan_cycle_length(plan, unit.number) : 1) >
				row_limit;
		if (reason_is_due(unit.reason) && reached)
			continue;
		rows += reason_is_due(unit.reason) ? unit.rows : 0;
		store_put_row(taken, plan->units->row);
	}
	store_close(plan->units);
	plan->units = taken;
	plan_recount(plan);
}

RelatedRows *
plan_reach_due(const Rule *rule, const PassPlan *plan, bool complete)
{
	return reach_units(rule, plan, units_due_sql(), complete);
}

/* Start the clocks of the partitions that the table has now. */
void
plan_note_arrivals(const Rule *rule)
{
	PassPlan plan = {.purpose = PLAN_TO_APPLY};

	store_close(listing_partitions(rule, &plan, false));
}
