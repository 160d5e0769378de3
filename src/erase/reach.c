/*
 * Finding the person's rows, and deciding which of them must stay.
 *
 * First the links are followed from the rows that match the key down to their children.  A row then
 * stays if it is held, or if somebody else's row references it.  Finally, each row that stays makes
 * its parents stay, up to the top.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "erase/erasure.h"
#include "plan/causes.h"
#include "plan/indexes.h"

typedef struct Parent
{
	Found *row;
	const char *link;
	struct Parent *next;
} Parent;

/* The rows of one place that a link leads to, from the person's rows in another. */
typedef struct Match
{
	Erasure *erasure;
	const Link *link;
	const Place *parent;
	Place *child; /* NULL for a key to a move_to table */
	const char *label;
} Match;

/* A parent and its child.  A child that is not the person's is NULL. */
typedef void (*PairStep)(const Match *match, Found *parent, Found *child);

typedef void (*MatchStep)(Match *match);

static FoundKey
key_of(const Place *place, Datum heap, Datum tid)
{
	FoundKey key = {DatumGetObjectId(heap), *(ItemPointer) DatumGetPointer(tid), ROW_DELETED};

	if (place != NULL && place->kind == PLACE_STORED)
		key.use = ROW_STORED;
	else if (place != NULL && place->kind == PLACE_KEY)
		key.use = ROW_NONE;
	else if (place != NULL && place->table->terminal)
		key.use = ROW_UPDATED;
	return key;
}

/*
 * Add "rows" to the person's rows in this place, and close "rows".  A table can be both in the
 * graph and a move_to table; a row that is found through both is entered only once.
 */
static void
add_rows(Erasure *erasure, Place *place, Store *rows)
{
	while (store_next(rows))
	{
		const Datum *values = rows->row->tts_values;
		FoundKey key = key_of(place, values[FOUND_HEAP], values[FOUND_TID]);
		bool known;
		Found *row = hash_search(erasure->found, &key, HASH_ENTER, &known);

		CHECK_FOR_INTERRUPTS();
		if (!known)
			*row = (Found){.key = key, .version = DatumGetTransactionId(values[FOUND_VERSION])};
		if (!row->held && !rows->row->tts_isnull[FOUND_HOLD])
		{
			row->held = true;
			row->cause = pstrdup(cause_of_hold(DatumGetInt32(values[FOUND_HOLD])));
		}
		if (bms_is_member(place->number, row->places))
			continue;
		row->places = bms_add_member(row->places, place->number);
		if (row->place == NULL || place->number < row->place->number)
			row->place = place;
		if (place->rows == NULL)
			place->rows = store_open(rows->desc);
		store_put_row(place->rows, rows->row);
	}
	store_close(rows);
}

/*
 * The select list of Place.rows.  "carried" is SQL for a hold that the rows inherit from their
 * parents, or NULL.
 */
static char *
found_list_sql(const Place *place, const char *carried)
{
	const char *passed_on = sql_or_else(carried, "NULL::integer");
	char *list = psprintf("t.tableoid AS heap, t.xmin AS version, t.ctid AS tid, "
						  "coalesce(%s, %s) AS hold, %s AS carried",
						  place->hold, passed_on, passed_on);
	ListCell *cell;

	foreach(cell, place->columns)
		list = psprintf("%s, %s AS c%d", list, column_sql("t", lfirst(cell)),
						foreach_current_index(cell) + 1);
	return list;
}

/* The link's columns in a row "p" of the parent's rows. */
List *
reach_values_sql(const Link *link, const Place *parent)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, link->parent_columns)
		values = lappend(
			values,
			psprintf("p.c%d",
					 columns_position(parent->columns, ((Column *) lfirst(cell))->name) + 1));
	return values;
}

/* A condition that no row in "other", apart from the person's own, has the join values of "p". */
static char *
unshared_sql(const Link *link, const List *values, const Place *other, Statement *statement)
{
	bool indexed = other->kind == PLACE_LIVE &&
				   heaps_are_indexed(relation_heaps(other->relid), link->parent_columns);
	char *same = NULL;
	ListCell *column;
	ListCell *value;

	forboth(column, link->parent_columns, value, values)
		same = sql_and(same, column_has_sql(lfirst(column), lfirst(value)));
	if (other->rows != NULL)
		same = sql_and(
			same,
			psprintf(
				indexed
					? "(t.tableoid, t.ctid) NOT IN (SELECT heap, tid FROM %s)"
					: "NOT EXISTS (SELECT FROM %s s WHERE s.heap = t.tableoid AND s.tid = t.ctid)",
				statement_source(statement, other->rows)));
	return psprintf("NOT EXISTS (SELECT FROM %s t WHERE %s%s)", place_source(other, statement),
					same, indexed ? " OFFSET 0" : "");
}

/*
 * One of the person's rows in "parent" for each join value that nobody else has.  With "anywhere",
 * nobody else may have it in any place of the table; otherwise only "parent" is checked.
 */
static Store *
own_values(const Erasure *erasure, const Link *link, const Place *parent, bool anywhere)
{
	Statement *statement = statement_create();
	List *values = reach_values_sql(link, parent);
	char *own = psprintf("num_nulls(%s) = 0", strings_join(values, ", "));
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		const Place *other = lfirst(cell);

		if (other->table == parent->table && other->kind != PLACE_KEY &&
			(anywhere || other == parent))
			own = sql_and(own, unshared_sql(link, values, other, statement));
	}
	return statement_store(statement,
						   psprintf("SELECT * FROM (SELECT DISTINCT ON (%s) * FROM %s p) p "
									"WHERE %s",
									strings_join(values, ", "),
									statement_source(statement, parent->rows), own));
}

/*
 * Can the link be followed from the person's rows in this place?  The erasure's key can stand in
 * for a missing parent row only if the link joins on all of the key's columns.
 */
static bool
starts_at(const Erasure *erasure, const Link *link, const Place *parent)
{
	ListCell *cell;

	if (parent->table != link->parent || parent->rows == NULL ||
		(parent->kind != PLACE_LIVE && link->parent_heaps != NIL))
		return false;
	foreach(cell, parent->kind == PLACE_KEY ? erasure->key_columns : NIL)
	{
		if (columns_position(link->related != NULL ? link->shared_columns : link->parent_columns,
							 ((Column *) lfirst(cell))->name) < 0)
			return false;
	}
	return true;
}

/* The parent's rows whose join values are the person's alone; NULL if the link has none there. */
Store *
reach_own_values(const Erasure *erasure, const Link *link, const Place *parent)
{
	return starts_at(erasure, link, parent) ? own_values(erasure, link, parent, true) : NULL;
}

/*
 * Do the link's child rows belong to the same person as their parent, so that they are erased too?
 */
bool
reach_gathers(const Link *link)
{
	return (link->kind == LINK_RELATED || link->kind == LINK_CASCADE) && link->child->number > 0;
}

/* Is this match a foreign key between real rows, which the server itself would enforce? */
static bool
is_enforced(const Match *match)
{
	return match->link->key != NULL &&
		   (match->child == NULL ||
			(match->parent->kind == PLACE_LIVE && match->child->kind == PLACE_LIVE));
}

static Store *
parents_of(const Match *match)
{
	bool live = match->parent->kind == PLACE_LIVE && match->child != NULL &&
				match->child->kind == PLACE_LIVE;

	if (is_enforced(match) || (live && match->link->parent_is_unique))
		return match->parent->rows;
	return own_values(match->erasure, match->link, match->parent, !live);
}

/*
 * Select "list" from each pair of a parent "p" and its child "t".  As the server does for a foreign
 * key, run the query as the owner of the child table.
 */
static Store *
run_match(const Match *match, const char *list)
{
	const Link *link = match->link;
	bool live = match->child == NULL || match->child->kind == PLACE_LIVE;
	Oid relid = !live				? match->child->relid
				: link->key != NULL ? link->key->child
									: link->child->relid;
	bool other = link->key != NULL && relation_owner(relid) != GetUserId();
	Statement *statement = statement_create();
	Store *parents = parents_of(match);
	char *condition = link_match_sql(link, reach_values_sql(link, match->parent),
									 columns_sql("t", link->child_columns));
	RoleSwitch role;
	Store *result;

	if (link->parent_heaps != NIL)
		condition = sql_and(condition, sql_oid_in("p.heap", link->parent_heaps));
	if (link->only_where != NULL)
		condition = sql_and(condition, link->only_where->sql);
	if (live && !match->erasure->rule->reads_other_rows &&
		heaps_are_indexed(relation_heaps(relid), link->child_columns))
		statement->access = ACCESS_INDEX;
	if (other)
		role_enter(&role, relation_owner(relid), NULL, NULL);
	result = statement_store(
		statement,
		psprintf("SELECT %s FROM %s p JOIN %s t ON %s", list, statement_source(statement, parents),
				 live ? link->source : place_source(match->child, statement), condition));
	if (other)
		role_leave(&role);
	if (parents != match->parent->rows)
		store_close(parents);
	return result;
}

/*
 * Is the link to be followed from one place to the other?  Where a foreign key joins them, it is
 * never followed from a copy to live rows, which must belong to a live parent.
 */
static bool
leads_to(const Erasure *erasure, const Link *link, const Place *parent, const Place *child)
{
	if (child->table != link->child || child->kind == PLACE_KEY)
		return false;
	if (list_member_ptr(erasure->other_links, link))
		return place_has_copies(parent) &&
			   (place_has_copies(child) || list_member_ptr(erasure->target_links, link));
	if (parent->kind == PLACE_LIVE && child->kind == PLACE_LIVE)
		return true;
	return reach_gathers(link) && !link->child->terminal &&
		   (link->key == NULL || link->key->child == link->child->relid) &&
		   (child->kind != PLACE_LIVE || (parent->kind != PLACE_KEY && link->key == NULL));
}

static void
each_match(Erasure *erasure, const Link *link, MatchStep step)
{
	const char *label = link->key != NULL ? sql_or_else(link->cause, cause_of_key(link->key->name))
										  : psprintf("related table %s", link->child->name);
	ListCell *parent;
	ListCell *child;

	foreach(parent, erasure->places)
	{
		foreach(child, starts_at(erasure, link, lfirst(parent)) ? erasure->places : NIL)
		{
			if (leads_to(erasure, link, lfirst(parent), lfirst(child)))
				step(&(Match){erasure, link, lfirst(parent), lfirst(child), label});
		}
	}
}

/*
 * Add the match's children to the person's rows.  A cascading hold finds its rows only through live
 * parents, so it misses those below a held copy.  If such a hold reaches the child's table, pass
 * the copy's hold down to them.
 */
static void
follow(Match *match)
{
	const char *carried = match->parent->kind == PLACE_LIVE ? "p.carried" : "p.hold";
	char *list = found_list_sql(match->child, match->child->cascaded_hold ? carried : NULL);

	add_rows(match->erasure, match->child, run_match(match, list));
}

static int64
rows_of_table(const Erasure *erasure, const Table *table)
{
	int64 count = 0;
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		const Place *place = lfirst(cell);

		count += place->table == table && place->rows != NULL ? place->rows->count : 0;
	}
	return count;
}

/*
 * Must the link be followed?  If its key only updates the children, they are read only if one of
 * them could make its parent stay.
 */
static bool
is_followed(const Graph *graph, const Link *link)
{
	return !link->child->terminal || list_member_ptr(graph->links, link);
}

static void
gather(Erasure *erasure)
{
	const Graph *graph = erasure->rule->graph;
	int64 *followed = palloc0(sizeof(int64) * list_length(erasure->links));
	ListCell *cell;

	for (bool again = true; again;)
	{
		again = false;
		foreach(cell, erasure->links)
		{
			const Link *link = lfirst(cell);
			int64 parents = rows_of_table(erasure, link->parent);

			if (!reach_gathers(link) || !is_followed(graph, link) ||
				followed[foreach_current_index(cell)] == parents)
				continue;
			followed[foreach_current_index(cell)] = parents;
			each_match(erasure, link, follow);
			again = true;
		}
	}
}

static void
each_pair(const Match *match, PairStep step)
{
	Store *pairs = run_match(match, "p.heap, p.tid, t.tableoid, t.ctid");
	HTAB *found = match->erasure->found;

	while (store_next(pairs))
	{
		const Datum *values = pairs->row->tts_values;
		FoundKey parent = key_of(match->parent, values[0], values[1]);
		FoundKey child = key_of(match->child, values[2], values[3]);

		CHECK_FOR_INTERRUPTS();
		step(match, hash_search(found, &parent, HASH_FIND, NULL),
			 hash_search(found, &child, HASH_FIND, NULL));
	}
	store_close(pairs);
}

/*
 * Record the parents of each of the person's rows.  A child that is somebody else's, and has a
 * foreign key to the parent, makes that parent stay.
 */
static void
tie_pair(const Match *match, Found *parent, Found *child)
{
	if (child != NULL)
	{
		Parent *first = palloc(sizeof(Parent));

		*first = (Parent){parent, match->label, child->parent};
		child->parent = first;
	}
	else if (is_enforced(match) && parent->cause == NULL)
		parent->cause = match->label;
}

static void
tie(Match *match)
{
	each_pair(match, tie_pair);
}

/* Is it the parent that references the related row, as a person does an address? */
static bool
points_down(const Graph *graph, const Link *link)
{
	ListCell *cell;

	foreach(cell, link->kind == LINK_RELATED ? graph->keys : NIL)
	{
		const Link *key = lfirst(cell);

		if (key->parent == link->child && key->child->relid == link->parent->relid &&
			strcmp(columns_spelling(key->child_columns), columns_spelling(link->parent_columns)) ==
				0)
			return true;
	}
	return false;
}

/*
 * Tie the rows of all links.  Foreign keys come last, which puts them first in each row's list of
 * parents, so that the receipt names a key rather than a join.
 */
static void
tie_all(Erasure *erasure)
{
	const Graph *graph = erasure->rule->graph;
	ListCell *cell;
	ListCell *key;

	foreach(cell, list_concat_unique_ptr(list_copy(erasure->links), graph->keys))
	{
		if (is_followed(graph, lfirst(cell)) && !points_down(graph, lfirst(cell)))
			each_match(erasure, lfirst(cell), tie);
	}
	foreach(cell, erasure->places)
	{
		const Place *place = lfirst(cell);

		foreach(key, place->rows != NULL ? place->keys : NIL)
			tie(&(Match){erasure, lfirst(key), place, NULL,
						 cause_of_key(((Link *) lfirst(key))->key->name)});
	}
}

static void
keep_parents(const Erasure *erasure)
{
	List *kept = NIL;
	HASH_SEQ_STATUS scan;
	Found *row;

	hash_seq_init(&scan, erasure->found);
	while ((row = hash_seq_search(&scan)) != NULL)
	{
		if (row->cause != NULL)
			kept = lappend(kept, row);
	}
	for (int i = 0; i < list_length(kept); i++)
	{
		row = list_nth(kept, i);
		for (const Parent *parent = row->parent; parent != NULL; parent = parent->next)
		{
			if (parent->row->cause != NULL)
				continue;
			parent->row->cause = row->cause;
			parent->row->link = parent->link;
			kept = lappend(kept, parent->row);
		}
	}
}

static void
refuse_stranded_pair(const Match *match, Found *parent, Found *child)
{
	if (child != NULL && child->cause != NULL &&
		receipt_fate(match->erasure, parent) == FATE_ANONYMISE)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("when_kept changes column \"%s\", by which the kept rows of %s are found",
					   erasure_changed_join(match->erasure, match->link)->name,
					   sql_relation(match->child->relid)),
				errdetail("No later call could erase them.  Nothing was erased."),
				errhint("Leave that column out of when_kept."));
}

static void
refuse_stranding(Match *match)
{
	each_pair(match, refuse_stranded_pair);
}

/*
 * Fail if when_kept would change a column that joins to related rows which stay.  A later call
 * needs that join to erase them.
 */
static void
check_when_kept(Erasure *erasure)
{
	ListCell *cell;

	foreach(cell, erasure->links)
	{
		const Link *link = lfirst(cell);

		if (reach_gathers(link) && !link->child->terminal &&
			erasure_changed_join(erasure, link) != NULL)
			each_match(erasure, link, refuse_stranding);
	}
}

static void
find_matching(Erasure *erasure, Place *place)
{
	Statement *statement = statement_create();
	char *source = place_source(place, statement);

	add_rows(erasure, place,
			 statement_store(statement,
							 psprintf("SELECT %s FROM %s t WHERE %s", found_list_sql(place, NULL),
									  source, erasure_key_sql(erasure))));
}

/* Fill erasure->found and each place's rows anew, as the active snapshot shows them. */
void
reach_find(Erasure *erasure)
{
	HASHCTL control = {
		.keysize = sizeof(FoundKey), .entrysize = sizeof(Found), .hcxt = erasure->search};
	MemoryContext caller = MemoryContextSwitchTo(erasure->search);
	ListCell *cell;

	MemoryContextReset(erasure->search);
	erasure->found =
		hash_create("retention erasure", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach(cell, erasure->places)
	{
		Place *place = lfirst(cell);

		store_close(place->rows);
		place->rows = NULL;
		if (place->table->number == 0)
			find_matching(erasure, place);
	}
	gather(erasure);
	tie_all(erasure);
	keep_parents(erasure);
	check_when_kept(erasure);
	MemoryContextSwitchTo(caller);
}
