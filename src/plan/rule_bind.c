/*
 * Resolving a policy against the schema as it is now.
 *
 * Binding is the one place that checks a policy's columns, types and expressions: when the policy
 * is added, and again in each pass.  The caller holds a lock on the table and has called
 * policy_enter().
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/graph_build.h"
#include "plan/label.h"
#include "plan/overrides.h"
#include "plan/rule.h"
#include "plan/rule_bind.h"
#include "plan/rule_time.h"
#include "plan/rule_undo.h"
#include "plan/swap.h"
#include "plan/template_reach.h"

static void
note_columns(Rule *rule, const char *label, const List *columns)
{
	List *meanings = NIL;
	ListCell *cell;

	foreach(cell, columns)
		meanings = lappend(meanings, fingerprint_of_column(lfirst(cell), rule->relid));
	rule_note(rule, label, &(Expression){.fingerprint = strings_join(meanings, " ")});
}

static List *
bind_columns(Rule *rule, OptionId id)
{
	List *columns = columns_parse(rule->relid, policy_text(rule->policy, id), options[id].name);

	note_columns(rule, options[id].name, columns);
	return columns;
}

static void
bind_keys(Rule *rule)
{
	ListCell *cell;

	rule->dataset = bind_columns(rule, OPT_DATASET_BY);
	rule->partition = bind_columns(rule, OPT_PARTITION_BY);
	foreach(cell, rule->partition)
	{
		const char *name = ((Column *) lfirst(cell))->name;

		if (columns_position(rule->dataset, name) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is in both dataset_by and partition_by", name),
					errhint("Name it in one of them; a partition's key includes its dataset's."));
	}
	rule->keys = list_concat_copy(rule->dataset, rule->partition);
	if (list_length(rule->keys) > MAX_KEY_COLUMNS)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("dataset_by and partition_by have %d columns, but the limit is %d key columns",
				   list_length(rule->keys), MAX_KEY_COLUMNS));
}

static Expression *
bind_condition(Rule *rule, OptionId id)
{
	Scope scope = {rule->relid, rule->policy->table_name, options[id].name, rule->terms.as_of};
	Expression *expression;

	if (!policy_has(rule->policy, id))
		return NULL;
	expression = expression_condition(&scope, policy_text(rule->policy, id));
	rule_note(rule, options[id].name, expression);
	return expression;
}

/* A row policy that ranks its rows orders them by time, then by primary key. */
static void
bind_order(Rule *rule)
{
	List *key = rule->foreign ? NIL : columns_primary_key(rule->relid);
	ListCell *cell;

	if (rule->time == NULL && key == NIL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s needs a time or a primary key to tell which rows of %s are newest",
				   policy_has(rule->policy, OPT_MAX_TOTAL_ROWS) ? "max_total_rows" : "keep_last",
				   rule->table),
			errhint("Give time_column or partition_by, or add a primary key."));
	if (rule->time == NULL)
		note_columns(rule, "the primary key", key);
	foreach(cell, key)
	{
		OrderKey *order = palloc(sizeof(OrderKey));

		order->column = lfirst(cell);
		order->sql = column_sql("t", order->column);
		rule->order = lappend(rule->order, order);
	}

	/* A parent's key does not bind its inheritance children. */
	rule->order_is_total =
		key != NIL && (list_length(rule->heaps) == 1 ||
					   get_rel_relkind(rule->relid) == RELKIND_PARTITIONED_TABLE);
}

/*
 * A copy of the policy without the options that expire or keep.  Superseded partitions go whatever
 * those say.
 */
static Policy *
without_rule(const Policy *policy)
{
	static const OptionId cleared[] = {OPT_TIME_COLUMN,	 OPT_TIME_FORMAT,	 OPT_BY_ARRIVAL,
									   OPT_EXPIRE_AFTER, OPT_MAX_TOTAL_ROWS, OPT_KEEP_LAST,
									   OPT_KEEP_IF,		 OPT_OVERRIDES_FROM, OPT_STOP_ABOVE_PERCENT,
									   OPT_EXPIRE_IF};
	Policy *copy = palloc(sizeof(Policy));

	*copy = *policy;
	for (size_t i = 0; i < lengthof(cleared); i++)
		copy->options[cleared[i]].isnull = true;
	return copy;
}

static Policy *
for_erasure(const Policy *policy)
{
	Policy *copy = palloc(sizeof(Policy));

	*copy = *policy;
	copy->action = &erase_action;
	copy->options[OPT_UNDO_FOR].isnull = true;
	return copy;
}

/* Bind what the policy says now, whatever it meant before. */
Rule *
rule_bind(Policy *policy, const RuleTerms *terms)
{
	Rule *rule = palloc0(sizeof(Rule));

	if (terms->erases)
		policy = for_erasure(policy);
	rule->policy = terms->supersede != NULL ? without_rule(policy) : policy;
	rule->terms = *terms;
	rule->relid = policy->relid;
	rule->table = sql_relation(rule->relid);
	rule->heaps = label_check(policy) ? NIL : relation_heaps(rule->relid);
	rule->foreign = heaps_foreign(rule->heaps) != NIL;

	bind_keys(rule);
	rule->only_where = bind_condition(rule, OPT_ONLY_WHERE);
	rule->keep_if = bind_condition(rule, OPT_KEEP_IF);
	rule->expire_if = bind_condition(rule, OPT_EXPIRE_IF);
	overrides_bind(rule);
	rule_bind_time(rule);
	if (rule->partition == NIL && rule_ranks(rule))
		bind_order(rule);
	if (policy->action->bind != NULL)
		policy->action->bind(rule);
	rule->graph = graph_build(rule);
	undo_check_rule(rule);
	return rule;
}

/* Fail unless its names mean what they did when the policy was approved. */
void
rule_check_fingerprint(const Rule *rule)
{
	const char *swapped = swap_problem(rule->policy);
	ListCell *now;
	ListCell *then;

	if (swapped != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg("%s", swapped));
	if (rule->policy->missed_template != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("it could not take the last change of its template \"%s\"",
					   rule->policy->missed_template),
				errhint("The template's problem in retention_health says why."));
	if (policy_is_unfit(rule->policy))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("it did not fit its table when it was dumped or resumed"));
	/* A view or a function can be replaced without a change to the fingerprint. */
	if (rule->policy->template_schema != NULL)
		template_check_reach(rule, rule->policy->template_schema);
	foreach(now, rule->fingerprint)
	{
		const char *entry = lfirst(now);
		int label = (int) strcspn(entry, "=");

		foreach(then, rule->policy->fingerprint)
		{
			if (strncmp(entry, lfirst(then), label + 1) == 0 &&
				!fingerprint_matches(lfirst(then), entry))
				ereport(
					ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("%.*s no longer means what it did", (int) strcspn(entry, "#="), entry),
					errdetail("A column, table or function that it names was replaced, or has "
							  "changed its type."));
		}
	}
}

/*
 * Fail if the table has a new owner and the rule runs users' code.  One owner's functions and
 * queries must not run with the rights of the next.
 */
static void
check_owner(const Rule *rule)
{
	const Policy *policy = rule->policy;

	if (rule->users_code && !has_privs_of_role(policy->owner, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has a new owner, who has not approved policy \"%s\"", rule->table,
					   policy->name),
				errhint("Read its definition in retention_policies, then run "
						"SELECT retention_resume(%s);",
						quote_literal_cstr(policy->name)));
}

/* Bind a stored policy, and make sure that it means what it did when it was approved. */
Rule *
rule_bind_approved(Policy *policy, const RuleTerms *terms)
{
	MemoryContext context = CurrentMemoryContext;
	Rule *volatile rule = NULL;

	PG_TRY();
	{
		rule = rule_bind(policy, terms);
		rule_check_fingerprint(rule);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, psprintf("policy \"%s\" is broken", policy->name),
							 "Check it, then correct or confirm it with retention_alter_policy().");
	}
	PG_END_TRY();
	check_owner(rule);
	return rule;
}
