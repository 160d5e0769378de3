/*
 * The tables that holds with "cascade" reach.
 *
 * Nothing is stored about them, so keys and related tables that come later count at once.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/hold_cascade.h"
#include "metadata/private.h"

#define NAMES(table, numbers)                                                                      \
	"ARRAY(SELECT attname::text FROM unnest(" numbers ") WITH ORDINALITY k (number, place) "       \
	"JOIN pg_attribute ON attrelid = " table " AND attnum = number ORDER BY place)"

/*
 * The foreign keys and related tables whose parent is one of the tables $1.  A related table that
 * only repeats a key is left out.
 */
/* clang-format off */
#define SELECT_STEPS \
	"WITH keys (parent, child, parent_columns, child_columns, operators, key, orphans) AS (" \
	"SELECT confrelid, conrelid, " NAMES("confrelid", "confkey") ", " NAMES("conrelid", "conkey") ", " \
	"conpfeqop::text[], oid, confupdtype NOT IN ('c', 'r') OR " \
	"to_jsonb(k) @> '{\"conenforced\": false}' FROM pg_constraint k " \
	"WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY ($1)) " \
	"SELECT *, NULL, NULL, NULL, NULL, NULL, NULL::oid, NULL::text[], NULL::text[], NULL FROM keys UNION ALL " \
	"SELECT a.oid, c.oid, r.parent_columns, r.columns, '{}', NULL, true, p.name, r.only_where, " \
	"r.table_name, p.search_path, p.time_zone, p.owner::oid, r.expressions, r.parent_expressions, " \
	"coalesce((SELECT min(v.table_name) FROM _retention.related v WHERE v.policy = p.name AND v.relation = r.via), p.table_name) " \
	"FROM _retention.related r JOIN _retention.policy p ON p.name = r.policy " \
	"JOIN pg_class c ON c.oid = r.relation JOIN pg_class a ON a.oid = coalesce(r.via, p.relation) " \
	"WHERE a.oid = ANY ($1) AND NOT EXISTS (SELECT FROM keys k WHERE k.parent = a.oid AND k.child = c.oid AND " \
	"k.parent_columns = r.parent_columns COLLATE \"C\" AND k.child_columns = r.columns COLLATE \"C\") " \
	"ORDER BY 2, 6, 8"
/* clang-format on */

static CascadeStep *
read_step(const Rows *rows, int i, Oid parent)
{
	CascadeStep *step = palloc0(sizeof(CascadeStep));
	ListCell *cell;

	step->parent = parent;
	step->source = relation_is_within(parent, rows_oid(rows, i, 0)) ? parent : rows_oid(rows, i, 0);
	step->child = rows_oid(rows, i, 1);
	step->parent_columns = rows_text_list(rows, i, 2);
	step->child_columns = rows_text_list(rows, i, 3);
	foreach(cell, rows_text_list(rows, i, 4))
		step->operators = lappend_oid(step->operators, atooid(lfirst(cell)));
	step->key = rows_oid(rows, i, 5);
	step->orphans = rows_bool(rows, i, 6);
	step->policy = rows_text(rows, i, 7);
	step->only_where = rows_text(rows, i, 8);
	step->table_name = rows_text(rows, i, 9);
	step->search_path = rows_text(rows, i, 10);
	step->time_zone = rows_text(rows, i, 11);
	step->owner = rows_oid(rows, i, 12);
	step->expressions = rows_text_list(rows, i, 13);
	step->parent_expressions = rows_text_list(rows, i, 14);
	step->parent_name = rows_text(rows, i, 15);
	return step;
}

/* Every CascadeStep by which rows lead to those of "origin", at any depth. */
static List *
cascade_steps(Oid origin)
{
	List *reached = list_make1_oid(origin);
	List *steps = NIL;

	for (int next = 0; next < list_length(reached); next++)
	{
		Oid parent = list_nth_oid(reached, next);
		Rows *rows = catalog_query(SELECT_STEPS, "O", relation_line(parent));

		for (int i = 0; i < rows->count; i++)
		{
			steps = lappend(steps, read_step(rows, i, parent));
			reached = list_append_unique_oid(reached, rows_oid(rows, i, 1));
		}
	}
	return steps;
}

/* The steps that a row of "child" may take on its way to the cascade's origin. */
List *
cascade_steps_above(const Cascade *cascade, Oid child)
{
	List *reached = list_make1_oid(child);
	List *steps = NIL;
	ListCell *cell;

	for (int next = 0; next < list_length(reached); next++)
	{
		foreach(cell, cascade->steps)
		{
			CascadeStep *step = lfirst(cell);

			if (step->child != list_nth_oid(reached, next))
				continue;
			steps = lappend(steps, step);
			reached = list_append_unique_oid(reached, step->parent);
		}
	}
	return steps;
}

static List *
holds_reached_by(const Cascade *cascade)
{
	List *children = NIL;
	List *holds = NIL;
	bool enforce = false;
	ListCell *cell;

	foreach(cell, cascade->holds)
		enforce |= ((Hold *) lfirst(cell))->enforce;
	foreach(cell, cascade->steps)
		children = list_append_unique_oid(children, ((CascadeStep *) lfirst(cell))->child);
	foreach(cell, children)
	{
		Hold *hold = palloc(sizeof(Hold));

		*hold = *(Hold *) linitial(cascade->holds);
		hold->relid = lfirst_oid(cell);
		hold->owner = relation_owner(hold->relid);
		hold->condition = "by cascade, the row leads to a held one";
		hold->fingerprint = "";
		hold->enforce = enforce;
		hold->implied = true;
		hold->reached_by = cascade;
		holds = lappend(holds, hold);
	}
	return holds;
}

/* For the holds of each table that cascade, one implied hold on each table that they reach. */
List *
holds_cascaded(const List *holds)
{
	List *origins = NIL;
	List *implied = NIL;
	ListCell *origin;
	ListCell *cell;

	foreach(cell, holds)
	{
		if (((Hold *) lfirst(cell))->cascade)
			origins = list_append_unique_oid(origins, ((Hold *) lfirst(cell))->relid);
	}
	foreach(origin, origins)
	{
		Cascade *cascade = palloc0(sizeof(Cascade));

		cascade->origin = lfirst_oid(origin);
		cascade->steps = cascade_steps(cascade->origin);
		foreach(cell, holds)
		{
			Hold *hold = lfirst(cell);

			if (hold->cascade && hold->relid == cascade->origin)
				cascade->holds = lappend(cascade->holds, hold);
		}
		implied = list_concat(implied, holds_reached_by(cascade));
	}
	return implied;
}
