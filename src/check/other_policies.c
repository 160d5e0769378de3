/*
 * retention_check(): other policies that take what a rule means to keep, or change what it reads.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "api/health.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "check/check.h"
#include "metadata/private.h"
#include "policy/definition.h"

typedef struct Comparison
{
	Check *check;
	const Rule *rule;
} Comparison;

/* These relations, and those that views among them read. */
static List *
through_views(const List *relids)
{
	return rows_oids(
		catalog_query(
			"WITH RECURSIVE r (oid) AS (SELECT unnest($1) UNION SELECT d.refobjid FROM r "
			"JOIN pg_rewrite w ON w.ev_class = r.oid AND w.ev_type = '1' JOIN pg_depend d ON d.objid = w.oid AND "
			"d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass) "
			"SELECT oid FROM r ORDER BY 1",
			"O", relids),
		0);
}

/* The other policies that remove rows of the table: their own, related or cascaded ones. */
static Rows *
policies_trimming(Oid relid, const Policy *except)
{
	return catalog_query(
		"WITH RECURSIVE r (oid) AS (SELECT unnest($1) UNION SELECT confrelid FROM r "
		"JOIN pg_constraint ON conrelid = r.oid AND confdeltype = 'c') "
		"SELECT name FROM _retention.policy WHERE name <> $2 AND NOT paused AND action <> 'archive' AND "
		"(relation::oid IN (TABLE r) OR name IN (SELECT policy FROM _retention.related WHERE relation::oid IN (TABLE r))) ORDER BY 1",
		"Ot", relation_line(relid), except->name);
}

/* A policy without a rule only labels its table. */
static bool
has_rule(const Policy *policy)
{
	return policy != NULL &&
		   (policy_is_ttl(policy) || policy_expires(policy) || policy_keeps(policy));
}

/* The rule's subqueries read them, or overrides_from does. */
static List *
tables_read(const Rule *rule)
{
	static const char label[] = "overrides_from=";
	List *relids = list_copy(rule->relations);
	ListCell *cell;

	foreach(cell, rule->fingerprint)
	{
		if (strncmp(lfirst(cell), label, strlen(label)) == 0)
			relids = list_concat(relids, fingerprints_tables(list_make1(lfirst(cell))));
	}
	return through_views(relids);
}

static void
check_tables_read(Check *check, const Rule *rule)
{
	ListCell *cell;

	foreach(cell, tables_read(rule))
	{
		Rows *others = policies_trimming(lfirst_oid(cell), rule->policy);

		for (int i = 0; i < others->count; i++)
		{
			if (has_rule(policy_find(rows_text(others, i, 0))))
				check_report_pause(
					check, SEVERITY_WARNING,
					psprintf(
						"its rule reads %s, which policy \"%s\" trims, so rows may lose what keeps them; "
						"make sure that is meant",
						sql_relation(lfirst_oid(cell)), rows_text(others, i, 0)));
		}
	}
}

/* Can the planner prove that no row is in the scope of both? */
static bool
are_disjoint(const Rule *a, const Rule *b)
{
	if (a->relid != b->relid || a->only_where == NULL || b->only_where == NULL ||
		!a->only_where->immutable || !b->only_where->immutable || a->only_where->node == NULL ||
		b->only_where->node == NULL)
		return false;
	return predicate_refuted_by(list_make1(eval_const_expressions(NULL, a->only_where->node)),
								list_make1(eval_const_expressions(NULL, b->only_where->node)),
								true);
}

static void
compare_keep_ifs(const Rule *other, void *arg)
{
	const Comparison *comparison = arg;
	const Rule *rule = comparison->rule;
	const Policy *keeper = rule->keep_if != NULL ? rule->policy : other->policy;
	const Policy *taker = rule->keep_if != NULL ? other->policy : rule->policy;

	if (are_disjoint(rule, other))
		return;
	check_report(
		comparison->check, SEVERITY_WARNING,
		psprintf(
			"policy \"%s\" has no keep_if, so it purges rows of %s that the keep_if of policy \"%s\" keeps; "
			"give it one too, or pause it",
			taker->name, rule->table, keeper->name),
		definition_call(
			"pause",
			check_caller_owns(comparison->check, taker->relid) ? taker->name : keeper->name, ""));
}

static bool
purges(const Policy *policy)
{
	return has_rule(policy) && strcmp(policy->action->name, "purge") == 0;
}

/* Both policies get the finding. */
static void
check_keep_ifs(Check *check, const Rule *rule)
{
	Rows *others = policies_trimming(rule->relid, rule->policy);

	for (int i = 0; i < others->count && purges(rule->policy); i++)
	{
		Policy *other = policy_find(rows_text(others, i, 0));

		if (purges(other) && relations_share_rows(other->relid, rule->relid) &&
			policy_has(other, OPT_KEEP_IF) != (rule->keep_if != NULL))
			(void) inspect_rule(other, true, setting_lock_timeout, compare_keep_ifs,
								&(Comparison){check, rule});
	}
}

static void
report_overwritten_time(Check *check, const Rule *archive, const Rule *other)
{
	ListCell *cell;
	ListCell *column;

	if (!archive->policy->action->updates || other->time == NULL)
		return;
	foreach(cell, archive->graph->tables)
	{
		const Table *table = lfirst(cell);

		foreach(column, relations_share_rows(table->relid, other->relid) ? table->changed : NIL)
		{
			if (expression_reads(other->time, lfirst(column)))
				check_report(
					check, SEVERITY_WARNING,
					psprintf("policy \"%s\" archives by rewriting %s.%s, the time column of policy "
							 "\"%s\", which may then take those rows early or never",
							 archive->policy->name, other->table,
							 ((Column *) lfirst(column))->quoted, other->policy->name),
					definition_call("pause", archive->policy->name, ""));
		}
	}
}

static void
compare_times(const Rule *other, void *arg)
{
	const Comparison *comparison = arg;

	report_overwritten_time(comparison->check, comparison->rule, other);
	report_overwritten_time(comparison->check, other, comparison->rule);
}

/* The policies that may archive this one's rows, or whose rows it may archive. */
static List *
neighbours(const Rule *rule)
{
	List *tables = NIL;
	List *policies = NIL;
	ListCell *cell;
	Rows *rows;

	foreach(cell, rule->graph->written)
		tables = list_concat(tables, relation_line(lfirst_oid(cell)));
	rows = catalog_query(
		"SELECT name FROM _retention.policy p WHERE name <> $1 AND NOT paused AND action <> 'drop' "
		"AND ($2 OR action = 'archive') AND (relation::oid = ANY ($3) OR name IN "
		"(SELECT policy FROM _retention.related WHERE relation::oid = ANY ($3))) ORDER BY name",
		"tbO", rule->policy->name, rule->policy->action->updates, tables);
	for (int i = 0; i < rows->count; i++)
	{
		Policy *policy = policy_find(rows_text(rows, i, 0));

		if (policy != NULL)
			policies = lappend(policies, policy);
	}
	return policies;
}

/* Both policies get the finding.  A neighbour that is broken has a finding of its own. */
static void
check_overwritten_time(Check *check, const Rule *rule)
{
	ListCell *cell;

	foreach(cell, neighbours(rule))
		(void) inspect_rule(lfirst(cell), true, setting_lock_timeout, compare_times,
							&(Comparison){check, rule});
}

/* A target that was made in a scratch schema has a TTL that nobody may have thought of. */
static void
check_target_ttls(Check *check, const Rule *rule)
{
	Rows *ttls = catalog_query(
		"SELECT name, relation::oid FROM _retention.policy WHERE action = 'drop' AND NOT paused AND "
		"NOT keep_parent AND relation::oid IN (SELECT move_to::oid FROM _retention.policy WHERE name = $1 "
		"UNION SELECT move_to::oid FROM _retention.related WHERE policy = $1) ORDER BY 1",
		"t", rule->policy->name);

	for (int i = 0; i < ttls->count; i++)
		check_report_pause(
			check, SEVERITY_WARNING,
			psprintf("it moves rows into %s, which policy \"%s\" will drop with all its "
					 "rows; remove that policy",
					 sql_relation(rows_oid(ttls, i, 1)), rows_text(ttls, i, 0)));
}

void
check_other_policies(Check *check, const Rule *rule)
{
	if (rule->policy->paused)
		return;
	check_overwritten_time(check, rule);
	check_target_ttls(check, rule);
	check_tables_read(check, rule);
	check_keep_ifs(check, rule);
}
