/*
 * Checking and storing a change to a policy.
 *
 * The caller holds a lock on the table, and lock_policy_name().  All checks run as the table's
 * owner, as the passes will.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "action/archive.h"
#include "action/on_purge.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "exec/shard/rule_check.h"
#include "metadata/audit.h"
#include "plan/label.h"
#include "plan/rule_bind.h"
#include "plan/swap.h"
#include "policy/manage.h"

static Rule *
bind_as_owner(Policy *policy, Rule *(*bind)(Policy *, const RuleTerms *) )
{
	RoleSwitch role;
	Rule *rule;

	policy_enter(policy, &role);
	rule = bind(policy, &(RuleTerms){.as_of = GetCurrentTimestamp()});
	role_leave(&role);
	return rule;
}

/* A stored policy.  Fails if it is broken. */
Rule *
manage_bind(Policy *policy)
{
	return bind_as_owner(policy, rule_bind_approved);
}

/* Take what the policy's names mean now as what they are meant to mean. */
Rule *
manage_bind_anew(Policy *policy)
{
	Rule *rule = bind_as_owner(policy, rule_bind);

	policy->fingerprint = list_concat_copy(rule->fingerprint, swap_names(policy, NIL));
	return rule;
}

static void
check_sql(const char *what, const char *sql, bool generated)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		statement_check(sql, generated);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_INSUFFICIENT_PRIVILEGE)
			error_rethrow_within(context, psprintf("a pass could not run %s", what), NULL);
		error_rethrow_within(context,
							 psprintf("role \"%s\", the table's owner, cannot run %s",
									  GetUserNameFromId(GetUserId(), false), what),
							 "Passes run as the owner; grant that role what it needs.");
	}
	PG_END_TRY();
}

static void
check_expression(const char *option, const Expression *expression, const char *table)
{
	if (expression != NULL && expression->column == NULL)
		check_sql(option, psprintf("SELECT %s FROM %s t", expression->sql, table), true);
}

static void
check_table(const Rule *rule, const Table *table)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, table->changed)
		items = lappend(items, psprintf("%s = %s", ((Column *) lfirst(cell))->quoted,
										column_sql("t", lfirst(cell))));
	if (rule->assignments == NIL)
		check_sql(psprintf("DELETE on %s", table->name),
				  psprintf("DELETE FROM %s t WHERE t.tableoid <> 0", table->name), true);
	else if (items != NIL)
		check_sql(
			table->number == 0 ? "archive_set" : psprintf("UPDATE on %s", table->name),
			psprintf("UPDATE %s t SET %s WHERE t.tableoid <> 0", table->name,
					 table->number == 0 ? archive_set_list(rule, NULL) : strings_join(items, ", ")),
			true);
	if (table->on_purge != NULL)
		on_purge_check_rights(table);
	if (table->move_to != NULL)
	{
		char *columns = strings_join(table->move_columns, ", ");

		check_sql("move_to",
				  psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
						   table->move_to, columns, columns, table->name),
				  true);
	}
}

static void
check_join(const Link *link)
{
	MemoryContext context = CurrentMemoryContext;
	List *items = NIL;
	List *values = NIL;
	ListCell *cell;

	foreach(cell, link->parent_columns)
	{
		items = lappend(
			items, psprintf("%s AS k%d", column_sql("t", lfirst(cell)), list_length(items) + 1));
		values = lappend(values, psprintf("p.k%d", list_length(items)));
	}
	PG_TRY();
	{
		statement_check(
			psprintf("SELECT FROM (SELECT DISTINCT %s FROM %s t) p JOIN %s t ON %s",
					 strings_join(items, ", "), link->parent->name, link->child->name,
					 link_match_sql(link, values, columns_sql("t", link->child_columns))),
			true);
	}
	PG_CATCH();
	{
		error_rethrow_within(
			context, psprintf("invalid join_on '%s'", related_join_text(link->related)), NULL);
	}
	PG_END_TRY();
}

/*
 * Plan, without running them, the kinds of statement that a pass will run: on the table "only", or
 * with InvalidOid on all.
 */
void
manage_check_rights(const Rule *rule, Oid only)
{
	RoleSwitch role;
	ListCell *cell;

	if (label_check(rule->policy))
		return;
	remote_check_wrappers(rule);
	expression_check_date_order(rule->ambiguous_date);
	policy_enter(rule->policy, &role);
	check_expression("only_where", rule->only_where, rule->table);
	check_expression("keep_if", rule->keep_if, rule->table);
	check_expression("expire_if", rule->expire_if, rule->table);
	check_expression("time_column", rule->time, rule->table);
	if (policy_has(rule->policy, OPT_OVERRIDES_FROM))
		check_sql("overrides_from", policy_text(rule->policy, OPT_OVERRIDES_FROM), false);
	for (int i = 0; i <= rule->graph->related_count; i++)
	{
		if (!OidIsValid(only) || graph_table(rule->graph, i)->relid == only)
			check_table(rule, graph_table(rule->graph, i));
	}
	foreach(cell, rule->graph->links)
	{
		const Link *link = lfirst(cell);

		if (link->kind != LINK_RELATED || (OidIsValid(only) && link->child->relid != only))
			continue;
		check_expression("only_where", link->only_where, link->child->name);
		check_join(link);
	}
	role_leave(&role);
}

/* Store it and audit the change. */
void
manage_store(Policy *policy, const char *reason, const char *detail)
{
	policy_save(policy);
	audit_policy_change(policy, reason, detail);
}
