/*
 * The places in which an erasure looks for rows: the graph's tables, their move_to tables, and the
 * undo store.
 *
 * Each place presents its rows with the columns of the table that they came from, so that the same
 * links can be followed in all of them.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "metadata/hold.h"
#include "erase/erasure.h"

static bool
has_cascaded_hold(Oid relid)
{
	ListCell *cell;

	foreach(cell, holds_exist() ? holds_of(relid) : NIL)
	{
		if (((Hold *) lfirst(cell))->reached_by != NULL)
			return true;
	}
	return false;
}

/* Let the place's rows have the columns by which the link starts from them. */
void
place_read_columns(Place *place, const Link *link)
{
	ListCell *cell;

	foreach(cell, link->parent_columns)
		place->columns = graph_add_column(place->columns, lfirst(cell));
}

Place *
place_add(Erasure *erasure, PlaceKind kind, Table *table, Oid relid)
{
	Place *place = palloc(sizeof(Place));
	ListCell *cell;

	*place = (Place){.number = list_length(erasure->places),
					 .kind = kind,
					 .table = table,
					 .relid = relid,
					 .hold = "NULL::integer",
					 .columns = list_copy(table->columns)};
	foreach(cell, table->number == 0 ? erasure->own_keys : NIL)
		place_read_columns(place, lfirst(cell));
	place->cascaded_hold = kind != PLACE_KEY && has_cascaded_hold(table->relid);
	erasure->places = lappend(erasure->places, place);
	return place;
}

char *
place_source(const Place *place, Statement *statement)
{
	return place->stored != NULL ? statement_source(statement, place->stored) : place->source;
}

bool
place_has_copies(const Place *place)
{
	return place->kind == PLACE_MOVED || place->kind == PLACE_STORED;
}

/*
 * Identify a row of the undo store.  Its chunk's id and its position in the chunk are packed into a
 * stand-in tableoid and ctid.
 */
FoundKey
place_stored_id(int64 chunk, int row)
{
	FoundKey id = {.heap = (Oid) chunk, .use = ROW_STORED};

	ItemPointerSet(&id.tid, row, (OffsetNumber) ((chunk >> 32) + 1));
	return id;
}

/* SQL for the id of a hold that covers a row, or NULL.  The arguments are as in Table. */
char *
place_hold_sql(const char *held, const char *held_by)
{
	return held != NULL ? psprintf("CASE WHEN %s THEN %s END", held, held_by) : "NULL::integer";
}

bool
places_include(const Erasure *erasure, const Table *table, PlaceKind kind)
{
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		if (((Place *) lfirst(cell))->table == table && ((Place *) lfirst(cell))->kind == kind)
			return true;
	}
	return false;
}

static void
add_key(Erasure *erasure, Table *root)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, columns_of(root->relid))
	{
		const Column *column = lfirst(cell);
		int place = columns_position(erasure->key_columns, column->name);
		char *value = place >= 0 ? list_nth(erasure->key_values, place)
								 : psprintf("NULL::%s", sql_type(getBaseType(column->type), -1));

		items = lappend(
			items, psprintf("%s AS %s", sql_collate(value, column->collation), column->quoted));
	}
	place_add(erasure, PLACE_KEY, root, root->relid)->source =
		psprintf("(SELECT 0::oid AS tableoid, '0'::xid AS xmin, '(0,1)'::tid AS ctid, %s)",
				 strings_join(items, ", "));
}

void
place_add_live(Erasure *erasure, Table *table)
{
	Place *place = place_add(erasure, PLACE_LIVE, table, table->relid);

	place->source = table->name;
	place->hold = place_hold_sql(table->held, table->held_by);
}

/* Find the places and lock them.  This reads all that the undo store has of the tables. */
void
places_open(Erasure *erasure)
{
	const Graph *graph = erasure->rule->graph;
	List *mapped = NIL;
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		place_add_live(erasure, table);
		if (!table->terminal && (table->number <= graph->related_count || table->followed))
			mapped = lappend(mapped, table);
	}
	for (int i = 0; i < list_length(mapped); i++)
	{
		copies_add(erasure, list_nth(mapped, i));
		mapped = other_links_add(erasure, list_nth(mapped, i), mapped);
	}
	erasure->links = list_concat_copy(graph->all_links, erasure->other_links);
	add_key(erasure, graph_root(graph));
}
