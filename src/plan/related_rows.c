/*
 * The rows of other tables that go with a set of rows, and those that keep them.
 *
 * Each link of the graph is one join over whole sets, repeated until no set grows, so the planner
 * chooses between indexes and hashing, and cycles end.  The plan does this for all units that are
 * due, and each batch again for its own.
 *
 * A related row belongs to the last unit that has a parent of it.  A row that a cascade or
 * several links reach belongs to each unit that reaches it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/causes.h"
#include "plan/dependencies.h"
#include "plan/indexes.h"
#include "plan/related_rows.h"
#include "plan/rule_archive.h"

#define SAME_ROW(set) set ".tid = t.ctid AND " set ".heap = t.tableoid"

static const char *
hold_sql(const Table *table)
{
	return table->held != NULL ? psprintf("CASE WHEN %s THEN %s END", table->held, table->held_by)
							   : "NULL::integer";
}

/*
 * What to select of a row "t" for the table's set.  "cascade_own" is NULL unless a cascade reaches
 * the rows.  Then it is a condition for those of them that the pass counts as its own.
 */
static char *
select_list(const Table *table, const char *unit, const char *cascade_own, const List *new_values)
{
	char *list =
		psprintf("%s::bigint AS unit, t.tableoid AS heap, t.xmin AS version, t.ctid AS tid, "
				 "%s AS own, %s AS held, %s AS joined",
				 unit, sql_or_else(cascade_own, "true"), hold_sql(table),
				 cascade_own == NULL ? "true" : "false");
	ListCell *cell;

	list = table_add_link_columns(list, table);
	foreach(cell, table->changed)
	{
		const Column *column = lfirst(cell);
		int i = foreach_current_index(cell);

		list =
			psprintf("%s, CAST(%s AS %s) AS n%d", list,
					 new_values != NIL ? (char *) list_nth(new_values, i) : column_sql("t", column),
					 sql_type(getBaseType(column->type), -1), i + 1);
	}
	return list;
}

/* What to select of a row "t" for the set that related_rows_from() starts with. */
char *
related_rows_select_list(const Rule *rule, const char *unit)
{
	List *new_values = NIL;
	ListCell *cell;

	foreach(cell, rule->graph->related_count > 0 ? rule->assignments : NIL)
		new_values = lappend(new_values, rule_new_value_sql(lfirst(cell)));
	return select_list(graph_root(rule->graph), unit, NULL, new_values);
}

/* These columns of the link's parent in a row "p" of its set. */
static List *
parent_values(const Link *link, const List *columns)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
		values = lappend(
			values,
			psprintf("p.c%d",
					 columns_position(link->parent->columns, ((Column *) lfirst(cell))->name) + 1));
	return values;
}

/* A row "t" of the child matches a row "p" of the parent's set. */
char *
related_rows_match_sql(const Link *link)
{
	return sql_and(link_match_sql(link, parent_values(link, link->parent_columns),
								  columns_sql("t", link->child_columns)),
				   link->parent_heaps != NIL ? sql_oid_in("p.heap", link->parent_heaps) : NULL);
}

/* In an archive: the child's new values, from the parent's. */
static List *
inherited_values(const Link *link)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, link->child->changed)
	{
		int place = columns_position(link->child_columns, ((Column *) lfirst(cell))->name);
		int source =
			place < 0 ? -1
					  : columns_position(link->parent->changed,
										 ((Column *) list_nth(link->parent_columns, place))->name);

		values = lappend(values, source < 0 ? column_sql("t", lfirst(cell))
											: psprintf("p.n%d", source + 1));
	}
	return values;
}

/*
 * A FROM item for the parents in "set" whose children may go.  A join value qualifies only if every
 * row of the table that has it is in the set, and the parent of the last unit stands for them all.
 *
 * The set has only rows of the table, so it is enough to compare counts.  With an index, the count
 * can stop early.
 */
static char *
last_parents_sql(const Link *link, const char *set)
{
	List *joined = parent_values(link, link->shared_columns);
	char *keys = strings_join(joined, ", ");
	char *same = NULL;
	char *same_count = NULL;
	List *items = NIL;
	List *places = NIL;
	char *grouped;
	ListCell *column;
	ListCell *value;

	if (!link_may_be_shared(link))
		return pstrdup(set);
	grouped = psprintf(
		"SELECT DISTINCT ON (%s) p.*, count(*) OVER (PARTITION BY %s) AS going FROM %s p ORDER BY %s, p.unit DESC",
		keys, keys,
		table_is_reached_twice(link->parent)
			? psprintf(
				  "(SELECT DISTINCT ON (heap, tid) * FROM %s ORDER BY heap, tid, own DESC, unit)",
				  set)
			: set,
		keys);
	if (link->parent_is_unique)
		return psprintf("(%s)", grouped);
	forboth(column, link->shared_columns, value, joined)
	{
		int place = list_length(places) + 1;
		char *own = column_sql("t", lfirst(column));

		same = sql_and(same, column_equals_sql(lfirst(column), own, lfirst(value)));
		same_count = sql_and(
			same_count, column_equals_sql(lfirst(column), psprintf("n.k%d", place), lfirst(value)));
		items = lappend(items, psprintf("%s AS k%d", own, place));
		places = lappend(places, psprintf("%d", place));
	}
	if (heaps_are_indexed(relation_heaps(link->parent->relid), link->shared_columns))
		return psprintf(
			"(SELECT * FROM (%s) p WHERE NOT EXISTS (SELECT FROM %s t WHERE %s OFFSET p.going))",
			grouped, link->parent->name, same);
	return psprintf("(SELECT p.* FROM (%s) p JOIN (SELECT %s, count(*) FROM %s t WHERE EXISTS "
					"(SELECT FROM %s p WHERE %s) GROUP BY %s) n ON %s AND n.count = p.going)",
					grouped, strings_join(items, ", "), link->parent->name, set, same,
					strings_join(places, ", "), same_count);
}

/*
 * Run a query over the link's child.  For a foreign key it runs as the child's owner, as the key's
 * own check does.
 */
static Store *
run_link(const Link *link, Statement *statement, const char *sql)
{
	Oid owner = relation_owner(link->child->relid);
	bool other = link->kind != LINK_RELATED && owner != GetUserId();
	RoleSwitch role;
	Store *result;

	if (other)
		role_enter(&role, owner, NULL, NULL);
	result = statement_store(statement, sql);
	if (other)
		role_leave(&role);
	return result;
}

/*
 * A condition for the cascaded rows "t" that count as related rows, and not as cascaded ones.
 * Those are the rows of a related table that meet its only_where, whichever key reaches them.
 */
const char *
related_rows_own_sql(const Rule *rule, const Table *child)
{
	if (child->related == NULL || rule->policy->action->updates)
		return "false";
	if (child->only_where == NULL)
		return "true";
	return relation_owner(child->relid) == GetUserId()
			   ? psprintf("((%s) IS TRUE)", child->only_where)
			   : "false";
}

/* The child's rows that the link reaches and its set lacks. */
static Store *
follow(const RelatedRows *reach, const Link *link)
{
	Statement *statement = statement_create();
	const char *parents = statement_source(statement, reach->sets[link->parent->number]);
	Store *known = reach->sets[link->child->number];
	bool own = link->kind == LINK_RELATED;
	List *new_values = own ? inherited_values(link) : NIL;
	char *condition = link->only_where != NULL ? link->only_where->sql : NULL;
	const char *has_it = !own						  ? "s.unit = p.unit"
						 : link->child->several_units ? "s.joined AND s.unit = p.unit"
													  : "s.joined";

	/* Each unit that would take such a parent takes its children too. */
	if (own && link->parent->several_units)
		parents =
			psprintf("(SELECT * FROM %s WHERE (heap, tid) IN (SELECT heap, tid FROM %s last))",
					 parents, last_parents_sql(link, parents));
	else if (own)
		parents = last_parents_sql(link, parents);
	if (known != NULL)
		condition = sql_and(condition,
							psprintf("NOT EXISTS (SELECT FROM %s s WHERE " SAME_ROW("s") " AND %s)",
									 statement_source(statement, known), has_it));
	return run_link(
		link, statement,
		psprintf("SELECT %s FROM %s p JOIN %s t ON %s%s",
				 select_list(link->child, "p.unit",
							 own ? NULL : related_rows_own_sql(reach->rule, link->child),
							 new_values),
				 parents, link->source, related_rows_match_sql(link), sql_where(condition)));
}

/* Move the rows into the set, which may be NULL. */
void
related_rows_add(Store **set, Store *rows)
{
	if (*set == NULL && rows->count > 0)
	{
		*set = rows;
		return;
	}
	for (store_rewind(rows); store_next(rows);)
		store_put_row(*set, rows->row);
	store_close(rows);
}

/*
 * Does the link add rows to its child's set?  Cascades to the policy's own table do not;
 * related_rows_find_kept() deals with them.
 */
static bool
gathers(const Link *link)
{
	return (link->kind == LINK_RELATED || link->kind == LINK_CASCADE) && link->child->number > 0;
}

/*
 * Gather all rows that go with "seed", which has rows of the policy's table as selected by
 * related_rows_select_list().  The result owns "seed".  Unless "complete" is set, the cascades that
 * can keep no unit are left out.
 */
RelatedRows *
related_rows_from(const Rule *rule, Store *seed, bool complete)
{
	RelatedRows *reach = palloc(sizeof(RelatedRows));
	const List *links = complete ? rule->graph->all_links : rule->graph->links;
	int64 *followed = palloc0(sizeof(int64) * list_length(links));

	reach->rule = rule;
	reach->count = list_length(rule->graph->tables);
	reach->sets = palloc0(sizeof(Store *) * reach->count);
	reach->sets[0] = seed;
	for (bool again = true; again;)
	{
		ListCell *cell;

		again = false;
		foreach(cell, links)
		{
			const Link *link = lfirst(cell);
			const Store *parents = reach->sets[link->parent->number];
			int64 *seen = &followed[foreach_current_index(cell)];

			if (!gathers(link) || parents == NULL || parents->count == *seen)
				continue;
			*seen = parents->count;
			related_rows_add(&reach->sets[link->child->number], follow(reach, link));
			again = true;
		}
	}
	return reach;
}

/* The rows of a set, which may be NULL, and whether their units are among "reliable". */
static const char *
going_sql(Statement *statement, Store *going, Store *reliable)
{
	if (going == NULL)
		return "(SELECT NULL::bigint AS unit, NULL::oid AS heap, NULL::tid AS tid)";
	if (reliable == NULL)
		return statement_source(statement, going);
	return psprintf(
		"(SELECT unit, heap, tid, number IS NOT NULL AS reliable FROM %s LEFT JOIN %s ON number = unit)",
		statement_source(statement, going), statement_source(statement, reliable));
}

static bool
has_several_links(const Graph *graph)
{
	for (int i = 1; i <= graph->related_count; i++)
	{
		if (graph_table(graph, i)->several_links)
			return true;
	}
	return false;
}

/*
 * Rows (unit, other, reason, hold, cascades): the unit stays for "reason", or else can go only if
 * "other" does.  If "among" is not NULL, only the children in that set count.
 */
static Store *
find_needs(const RelatedRows *reach, const Link *link, const KeptSearch *search, Store *among)
{
	Statement *statement = statement_create();
	const char *parents = statement_source(statement, reach->sets[link->parent->number]);
	Store *going = reach->sets[link->child->number];
	bool cascades = link->kind == LINK_CASCADE;
	const char *hold = cascades ? hold_sql(link->child) : "NULL::integer";
	char *goes = SAME_ROW("s");
	char *condition = "s.unit IS DISTINCT FROM p.unit";

	if (going == NULL && link->kind == LINK_RESTRICT)
		return run_link(
			link, statement,
			psprintf(
				"SELECT p.unit, NULL::bigint AS other, %d AS reason, %s AS hold, false AS cascades "
				"FROM %s p WHERE EXISTS (SELECT FROM %s t WHERE %s)",
				REASON_REFERENCED, hold, parents, link->source, related_rows_match_sql(link)));
	if (link->kind == LINK_RESTRICT && search->reliable != NULL)
		goes = sql_and(goes, "(s.unit = p.unit OR s.reliable)");
	/* A row that goes with its parent's unit needs no other unit that reaches it too. */
	if (going != NULL && link->child->number > 0 && has_several_links(reach->rule->graph))
		condition = sql_and(condition, psprintf("NOT EXISTS (SELECT FROM %s own WHERE " SAME_ROW(
													"own") " AND own.unit = p.unit)",
												statement_source(statement, going)));
	if (among != NULL)
		condition =
			sql_and(condition, psprintf("(t.tableoid, t.ctid) IN (SELECT heap, tid FROM %s)",
										statement_source(statement, among)));
	return run_link(
		link, statement,
		psprintf(
			"SELECT DISTINCT unit, other, CASE WHEN other IS NOT NULL THEN NULL WHEN hold IS NULL THEN %d ELSE %d END AS reason, "
			"hold, %s AS cascades FROM (SELECT p.unit, s.unit AS other, %s AS hold "
			"FROM %s p JOIN %s t ON %s LEFT JOIN %s s ON %s WHERE %s) n",
			REASON_REFERENCED, REASON_HOLD, cascades ? "true" : "false", hold, parents,
			link->source, related_rows_match_sql(link),
			going_sql(statement, going, search->reliable), goes, condition));
}

/* Name the key, or the holds, for whose sake these needs keep units. */
static void
name_needs(Store *needs, const Link *link, KeptSearch *search)
{
	const char *key = sql_or_else(link->cause, cause_of_key(link->key->name));

	while (store_next(needs))
	{
		const TupleTableSlot *need = needs->row;

		if (!need->tts_isnull[NEED_OTHER])
			continue;
		if (need->tts_isnull[NEED_HOLD])
			search->causes = causes_add(search->causes, REASON_REFERENCED, key);
		else
			search->causes = causes_add(search->causes, REASON_HOLD,
										cause_of_hold(DatumGetInt32(need->tts_values[NEED_HOLD])));
	}
}

static void
name_holds(Store *set, KeptSearch *search)
{
	for (store_rewind(set); store_next(set);)
	{
		if (!set->row->tts_isnull[RELATED_HELD])
			search->causes =
				causes_add(search->causes, REASON_HOLD,
						   cause_of_hold(DatumGetInt32(set->row->tts_values[RELATED_HELD])));
	}
}

static void
gather_needs(const RelatedRows *reach, KeptSearch *search)
{
	ListCell *cell;

	foreach(cell, reach->rule->graph->links)
	{
		const Link *link = lfirst(cell);
		Store *among = link->kind == LINK_AHEAD && search->due != NULL
						   ? search->due->sets[link->child->number]
						   : NULL;
		Store *needs;

		if (gathers(link) || reach->sets[link->parent->number] == NULL ||
			(link->mirrors_join && !search->in_batch) ||
			(link->kind == LINK_AHEAD && among == NULL))
			continue;
		needs = find_needs(reach, link, search, among);
		name_needs(needs, link, search);
		related_rows_add(&search->needs, needs);
	}
}

/*
 * Add to "needs" that a unit must not be moved before those whose references it would set to NULL.
 * This only orders the due units: a row that stays keeps nothing by such a key.
 */
void
related_rows_add_order(const RelatedRows *due, Store **needs)
{
	ListCell *cell;

	foreach(cell, due->rule->graph->links)
	{
		const Link *link = lfirst(cell);
		Store *children = due->sets[link->child->number];

		if (link->kind == LINK_AHEAD && due->sets[link->parent->number] != NULL && children != NULL)
			related_rows_add(needs, find_needs(due, link, &(KeptSearch){0}, children));
	}
}

/* Marks (unit, reason, NULL) for the units that a hold or a reference keeps, in order. */
Store *
related_rows_find_kept(const RelatedRows *reach, KeptSearch *search)
{
	Statement *statement = statement_create();
	List *direct = list_make1("SELECT NULL::bigint, NULL::integer WHERE false");
	Store *kept;

	search->needs = NULL;
	gather_needs(reach, search);
	for (int i = 0; i < reach->count; i++)
	{
		if (reach->sets[i] == NULL || graph_table(reach->rule->graph, i)->held == NULL)
			continue;
		name_holds(reach->sets[i], search);
		direct =
			lappend(direct, psprintf("SELECT unit, %d FROM %s WHERE held IS NOT NULL", REASON_HOLD,
									 statement_source(statement, reach->sets[i])));
	}
	if (search->needs != NULL)
		direct = lappend(direct, psprintf("SELECT unit, reason FROM %s WHERE other IS NULL",
										  statement_source(statement, search->needs)));
	kept = statement_store(
		statement,
		psprintf(
			"SELECT unit, min(reason), NULL::bigint FROM (%s) kept (unit, reason) GROUP BY 1 ORDER BY 1",
			strings_join(direct, " UNION ALL ")));
	return search->needs != NULL ? dependencies_spread(kept, search->needs) : kept;
}

/*
 * Count the table's distinct rows that the pass takes itself; or without "own", those left to a
 * cascade.
 */
int64
related_rows_count(const RelatedRows *reach, const Table *table, bool own)
{
	Statement *statement = statement_create();

	if (reach->sets[table->number] == NULL)
		return 0;
	return statement_int(
		statement,
		psprintf(
			"SELECT count(*) FROM (SELECT FROM %s GROUP BY heap, tid HAVING %s bool_or(own)) s",
			statement_source(statement, reach->sets[table->number]), own ? "" : "NOT"));
}

/* Close all its sets.  Accepts NULL. */
void
related_rows_close(RelatedRows *reach)
{
	for (int i = 0; reach != NULL && i < reach->count; i++)
		store_close(reach->sets[i]);
}
