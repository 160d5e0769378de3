/*
 * Working out which stored rows belong to the same unit.
 *
 * A purge does not record that, because most stored rows are never read, and most restores take all
 * rows at once.  So it is derived here from the stored links.  UndoGroup.units is a union-find
 * forest: each picked row points to itself, or to a row of its unit with a lower number.  Units
 * that share a row become one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "undo/group.h"

/* A stored link, or the key of a partition. */
typedef struct Tie
{
	const Part *child; /* NULL for a partition's key */
	int parent;		   /* the number of its table */
	List *parent_places;
	List *child_places;
} Tie;

/* The number of the unit's first row, or NOT_PICKED. */
int
units_find(const UndoGroup *group, int row)
{
	int *units = group->units;

	if (units[row] == NOT_PICKED)
		return NOT_PICKED;
	while (units[row] != row)
	{
		units[row] = units[units[row]];
		row = units[row];
	}
	return row;
}

static void
unite(UndoGroup *group, int a, int b)
{
	a = units_find(group, a);
	b = units_find(group, b);
	group->units[Max(a, b)] = Min(a, b);
}

static void
pick_row(TupleTableSlot *row, void *group)
{
	int number = DatumGetInt32(row->tts_values[0]);

	((UndoGroup *) group)->units[number] = number;
}

static void
begin_picking(UndoGroup *group)
{
	if (group->units != NULL)
		return;
	group->units = palloc_extended(sizeof(int) * group->count, MCXT_ALLOC_HUGE);
	for (int row = 0; row < group->count; row++)
		group->units[row] = NOT_PICKED;
}

/* Pick the part's rows that meet a condition on a row "t" of "relid"; all, if it is NULL. */
void
units_pick(UndoGroup *group, Part *part, Oid relid, const char *condition)
{
	Statement *statement = statement_create();

	begin_picking(group);
	for (int row = part->first; condition == NULL && row < part->end; row++)
		group->units[row] = row;
	if (condition != NULL)
		statement_run(statement,
					  psprintf("SELECT " ROW_NUMBER " FROM %s t WHERE %s",
							   part_rows_sql(part, relid, statement), condition),
					  pick_row, group);
}

static bool
has_places(const Part *part, const List *places)
{
	ListCell *cell;

	foreach(cell, places)
	{
		if (lfirst_int(cell) < 1 || lfirst_int(cell) > list_length(part->columns))
			return false;
	}
	return places != NIL;
}

static bool
are_comparable(const Column *a, const Column *b)
{
	char category = TypeCategory(a->type);

	return getBaseType(a->type) == getBaseType(b->type) ||
		   (category == TypeCategory(b->type) &&
			(category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_DATETIME));
}

/* Rows (n, child, k1, ...) of one side of a tie. */
static char *
side_sql(Statement *statement, const Tie *tie, const Part *parent, bool is_child)
{
	const Part *part = is_child ? tie->child : parent;
	char *list = psprintf("n, %s AS child", is_child ? "true" : "false");
	char *present = NULL;

	for (int i = 0; i < list_length(tie->parent_places); i++)
	{
		int place = list_nth_int(is_child ? tie->child_places : tie->parent_places, i);
		const Column *key = list_nth(parent->columns, list_nth_int(tie->parent_places, i) - 1);
		char *value = psprintf("v%d", place);

		if (tie->child != NULL)
			present = sql_and(present, psprintf("num_nulls(%s) = 0", value));
		if (tie->child != NULL &&
			!are_comparable(key,
							list_nth(tie->child->columns, list_nth_int(tie->child_places, i) - 1)))
			value = psprintf("%s::text", value);
		list = psprintf("%s, %s AS k%d", list,
						OidIsValid(key->collation) ? sql_collate(value, key->collation) : value, i);
	}
	return psprintf("SELECT %s FROM %s%s", list, statement_source(statement, part->rows),
					sql_where(present));
}

/*
 * Group the tie's rows into "runs" of rows with the same join values.  Returns rows (n, child,
 * run), ordered by run with the parents first, or NULL if the group has no parent rows.  Unlike a
 * join, this stays small when many parents share many children.
 */
static Store *
find_runs(const UndoGroup *group, const Tie *tie)
{
	Statement *statement = statement_create();
	const Part *parent = NULL;
	List *sides = NIL;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, group->parts)
	{
		const Part *part = lfirst(cell);

		if (part->like->number != tie->parent || !has_places(part, tie->parent_places))
			continue;
		parent = part;
		sides = lappend(sides, side_sql(statement, tie, parent, false));
	}
	if (parent == NULL)
		return NULL;
	if (tie->child != NULL)
		sides = lappend(sides, side_sql(statement, tie, parent, true));
	for (int i = 0; i < list_length(tie->parent_places); i++)
		keys = lappend(keys, psprintf("k%d", i));
	return statement_store(
		statement,
		psprintf(
			"SELECT n, child, run FROM (SELECT n, child, dense_rank() OVER (ORDER BY %s) AS run, "
			"bool_or(child) OVER (PARTITION BY %s) AS has_child FROM (%s) s) s WHERE %s ORDER BY 3, 2",
			strings_join(keys, ", "), strings_join(keys, ", "), strings_join(sides, " UNION ALL "),
			tie->child != NULL ? "has_child" : "true"));
}

/* The runs of each stored link of this kind, as a list of Store. */
static List *
runs_of_links(const UndoGroup *group, char kind)
{
	List *found = NIL;
	ListCell *part;
	ListCell *link;

	foreach(part, group->parts)
	{
		foreach(link, ((Part *) lfirst(part))->like->links)
		{
			char *text = lfirst(link);
			Tie tie = {.child = lfirst(part)};
			Store *runs;

			if (text[0] != kind)
				continue;
			tie.parent = (int) strtol(text + 1, &text, 10);
			while (*text == ' ')
			{
				tie.parent_places =
					lappend_int(tie.parent_places, (int) strtol(text + 1, &text, 10));
				tie.child_places = lappend_int(
					tie.child_places, *text == '=' ? (int) strtol(text + 1, &text, 10) : 0);
			}
			if (has_places(tie.child, tie.child_places) && (runs = find_runs(group, &tie)) != NULL)
				found = lappend(found, runs);
		}
	}
	return found;
}

/*
 * Put the picked rows of each run into one unit.  With "picks", also pick the children of picked
 * parents, and return true if that picked any.
 */
static bool
unite_runs(UndoGroup *group, Store *runs, bool picks)
{
	const Datum *values = runs->row->tts_values;
	int64 run = -1;
	int leader = NOT_PICKED;
	bool picked = false;

	for (store_rewind(runs); store_next(runs);)
	{
		int row = DatumGetInt32(values[0]);
		bool is_child = DatumGetBool(values[1]);

		if (DatumGetInt64(values[2]) != run)
			leader = NOT_PICKED;
		run = DatumGetInt64(values[2]);
		if (picks && is_child && leader != NOT_PICKED && group->units[row] == NOT_PICKED)
		{
			group->units[row] = row;
			picked = true;
		}
		if (group->units[row] == NOT_PICKED || group->taken[row])
			continue;
		if (leader != NOT_PICKED)
			unite(group, leader, row);
		else if (!is_child)
			leader = row;
	}
	return picked;
}

static void
unite_partitions(UndoGroup *group)
{
	const Chunk *like = ((Part *) linitial(group->parts))->like;
	Tie tie = {0};
	Store *runs;

	for (int i = 0; like->roles[i] != '\0'; i++)
	{
		if (like->roles[i] == ROLE_UNIT)
			tie.parent_places = lappend_int(tie.parent_places, i + 1);
	}
	if ((runs = find_runs(group, &tie)) != NULL)
		(void) unite_runs(group, runs, false);
	store_close(runs);
}

/* Pick the rows that went with the picked ones, and make units of them.  All parts must be read. */
void
units_gather(UndoGroup *group)
{
	List *links = runs_of_links(group, LINK_FOLLOWS);
	ListCell *cell;

	begin_picking(group);
	for (bool again = true; again;)
	{
		again = false;
		foreach(cell, links)
			again |= unite_runs(group, lfirst(cell), true);
	}
	foreach(cell, links)
		store_close(lfirst(cell));
	unite_partitions(group);
}

/* Take the children of each run whose parents are all taken.  False if there is none. */
static bool
take_orphans(UndoGroup *group, Store *runs)
{
	const Datum *values = runs->row->tts_values;
	int64 run = -1;
	bool orphaned = false;
	bool took = false;

	for (store_rewind(runs); store_next(runs);)
	{
		bool *taken = &group->taken[DatumGetInt32(values[0])];
		bool is_child = DatumGetBool(values[1]);

		if (DatumGetInt64(values[2]) != run)
			orphaned = !is_child;
		run = DatumGetInt64(values[2]);
		if (!is_child)
			orphaned &= *taken;
		else if (orphaned && !*taken)
			took = *taken = true;
	}
	return took;
}

/*
 * Mark as taken each row whose parents are all taken, at any depth.  All parts must have been read.
 */
void
units_take_orphans(UndoGroup *group)
{
	List *links = runs_of_links(group, LINK_FOLLOWS);
	ListCell *cell;

	for (bool again = true; again;)
	{
		again = false;
		foreach(cell, links)
			again |= take_orphans(group, lfirst(cell));
	}
	foreach(cell, links)
		store_close(lfirst(cell));
}

/* Could one of the group's units reference another, and so depend on its being restored first? */
bool
units_refer(const UndoGroup *group)
{
	ListCell *part;
	ListCell *link;

	foreach(part, group->parts)
	{
		foreach(link, ((Part *) lfirst(part))->like->links)
		{
			if (*(char *) lfirst(link) == LINK_REFERS)
				return true;
		}
	}
	return false;
}

/* Merge the remaining units that reference each other, so that a cycle can be restored at once. */
void
units_merge_referring(UndoGroup *group)
{
	ListCell *cell;

	foreach(cell, runs_of_links(group, LINK_REFERS))
	{
		(void) unite_runs(group, lfirst(cell), false);
		store_close(lfirst(cell));
	}
}
