/*
 * The places that have copies of a table's rows: its move_to tables, and the undo store.
 *
 * A table's holds also cover its copies.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "erase/erasure.h"
#include "plan/causes.h"
#include "plan/holds.h"
#include "plan/rule_sql.h"
#include "undo/group.h"

#define OWN_HOLD "\"retention: hold\""

/* Each table that some policy moves rows from, and where to. */
#define MOVES                                                                                      \
	"(SELECT relation::oid, move_to::oid FROM _retention.policy UNION "                            \
	"SELECT relation::oid, move_to::oid FROM _retention.related) m (source, target)"

static void
check_sql(void *sql)
{
	statement_check(sql, true);
}

/*
 * Adapt the SQL "hold" to a copy "t" of a row.  A copy has no system columns, so a hold that reads
 * them, such as a hold on one leaf, is taken to cover every copy.
 */
static char *
hold_of_copy_sql(Oid relid, const char *hold)
{
	char *sql = psprintf("(SELECT %s FROM (SELECT %s) t)", hold,
						 strings_join(columns_sql("t", columns_of(relid)), ", "));

	if (attempt_unless_locked(check_sql,
							  psprintf("SELECT %s FROM %s t", sql, sql_relation(relid))) != NULL)
		return "0";
	return sql;
}

static void
read_chunk(Place *place, Chunk *chunk, const char *list, const char *bounds)
{
	UndoGroup *group =
		group_open(list_make1(chunk), (Surroundings){search_path_extend(NULL), "UTC"});
	Statement *statement = statement_create();
	FoundKey id = place_stored_id(chunk->id, 0);
	RoleSwitch role;

	group_read_all(group);
	if (group->why_unreadable != NULL)
		ereport(WARNING,
				errmsg("the undo store has values that the columns of %s no longer take, so the "
					   "erasure may miss rows there",
					   sql_relation(place->relid)),
				errhint("SELECT retention_forget(%s, " INT64_FORMAT ");",
						quote_literal_cstr(chunk->policy), chunk->pass_id));
	group_enter(group, place->relid, &role);
	related_rows_add(
		&place->stored,
		statement_store(
			statement,
			psprintf("SELECT '%u'::oid AS tableoid, '0'::xid AS xmin, ('(' || " ROW_NUMBER
					 " || ',%d)')::tid AS ctid, %s FROM %s t%s",
					 id.heap, ItemPointerGetOffsetNumber(&id.tid), list,
					 part_rows_sql(linitial(group->parts), place->relid, statement),
					 sql_where(bounds))));
	role_leave(&role);
	group_close(group);
}

/* The columns of "table", from a row "t" of a table that may have other types, or lack some. */
static char *
columns_as_sql(const Table *table, Oid relid)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, columns_of(table->relid))
	{
		const Column *wanted = lfirst(cell);
		const Column *found = column_by_name(relid, wanted->name);
		char *value = found != NULL ? column_sql("t", found) : "NULL";

		if (found == NULL || found->type != wanted->type)
			value = psprintf("CAST(%s AS %s)", value, sql_type(getBaseType(wanted->type), -1));
		if (OidIsValid(wanted->collation) &&
			(found == NULL || found->collation != wanted->collation))
			value = sql_collate(value, wanted->collation);
		items = lappend(items, psprintf("%s AS %s", value, wanted->quoted));
	}
	return strings_join(items, ", ");
}

/*
 * Add a place for the rows of "relid" in the undo store, if there are any.  "relid" is "table" or
 * one of its move_to tables.  "own_hold" tests a row "t" of "relid" for that table's holds, and
 * "hold" becomes the new place's test.
 */
static void
add_stored(Erasure *erasure, Table *table, Oid relid, const char *own_hold, char *hold)
{
	char *bounds;
	char *table_bounds;
	List *tables = tables_storing(relid, &bounds);
	List *roots = rows_oids(catalog_query("SELECT DISTINCT policy_relation::oid FROM "
										  "_retention.undo WHERE relation = ANY ($1) ORDER BY 1",
										  "O", tables),
							0);
	MemoryContext scratch;
	Place *place;
	char *list;
	ListCell *cell;

	if (roots == NIL)
		return;
	foreach(cell, erasure->request->dry_run ? NIL : roots)
		(void) chunks_lock(lfirst_oid(cell), true);
	(void) tables_storing(table->relid, &table_bounds);
	place = place_add(erasure, PLACE_STORED, table, relid);
	place->hold = hold;
	place->chunks = chunks_of_tables(tables, 0);
	list = psprintf("%s, %s AS " OWN_HOLD, columns_as_sql(table, relid), own_hold);
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention erase", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, place->chunks)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		read_chunk(place, lfirst(cell), list, sql_and(bounds, table_bounds));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	if (place->stored == NULL)
		erasure->places = list_delete_last(erasure->places);
}

/* A column of a move_to table, as the table that its rows came from has it.  "reader" needs it. */
Column *
copies_moved_column(const Place *target, const char *name, const char *reader)
{
	Column *column = column_by_name(target->table->relid, name);

	if (column == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot erase from move_to table %s: %s references column \"%s\", which %s does not have",
				sql_relation(target->relid), reader, name, target->table->name),
			errhint("Let it reference the columns that were moved."));
	return column;
}

/*
 * Note a foreign key that references a move_to table.  It is treated as RESTRICT whatever its ON
 * DELETE action is, because no policy says that the referencing rows are the person's.
 */
static void
add_key_to_target(Place *place, const ForeignKey *key)
{
	Link *link = palloc0(sizeof(Link));
	ListCell *cell;

	link->kind = LINK_RESTRICT;
	link->key = key;
	link->operators = key->operators;
	link->source = psprintf("%s%s", get_rel_relkind(key->child) == RELKIND_RELATION ? "ONLY " : "",
							sql_relation(key->child));
	foreach(cell, key->parent_columns)
		link->parent_columns =
			lappend(link->parent_columns,
					copies_moved_column(place, lfirst(cell), cause_of_key(key->name)));
	place_read_columns(place, link);
	foreach(cell, key->child_columns)
		link->child_columns =
			lappend(link->child_columns, column_by_name(key->child, lfirst(cell)));
	place->keys = lappend(place->keys, link);
}

/*
 * Refuse a move_to table that is foreign, or that also gets rows from a table outside "line".
 * "line" lists the tables whose rows are, or once were, rows of "table".
 */
static void
check_target(const Table *table, Oid target, const List *line)
{
	Rows *other = catalog_query("SELECT source FROM " MOVES
								" WHERE target = $1 AND source <> ALL ($2) ORDER BY 1 LIMIT 1",
								"oO", target, line);

	if (heaps_foreign(relation_heaps(target)) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot erase from %s, the move_to table of %s, since it has rows in a "
				   "foreign table",
				   sql_relation(target), table->name),
			errdetail("Another server's rows cannot go in one step with those here."),
			errhint(
				"Erase the person on that server first, and here while no policy has that move_to."));
	if (other->count > 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot erase from %s, the move_to table of %s, since it also gets the rows "
					   "of %s",
					   sql_relation(target), table->name, sql_relation(rows_oid(other, 0, 0))),
				errdetail("The same key may be somebody else's there."),
				errhint("Give each table a move_to table of its own."));
}

static void
add_moved(Erasure *erasure, Table *table, Oid target, char *hold)
{
	Place *place = place_add(erasure, PLACE_MOVED, table, target);
	Rule scratch = {.terms.as_of = erasure->rule->terms.as_of};
	char *held_by = NULL;
	char *held;
	char *bounds;
	ListCell *cell;

	if (!erasure->request->dry_run)
	{
		lock_wait_for_passes(target);
		lock_against_holds(lock_roots(NIL, target));
	}
	relation_lock(target, erasure->request->dry_run ? AccessShareLock : RowExclusiveLock);
	held = holds_bind(&scratch, holds_of(target), target, &(List *){NIL}, &held_by);
	(void) tables_storing(table->relid, &bounds);
	place->hold = hold;
	place->source =
		psprintf("(SELECT t.tableoid, t.xmin, t.ctid, %s, %s AS " OWN_HOLD " FROM %s t%s)",
				 columns_as_sql(table, target), place_hold_sql(held, held_by), sql_relation(target),
				 sql_where(bounds));
	foreach(cell, foreign_keys_to(relation_family(target)))
	{
		if (((ForeignKey *) lfirst(cell))->enforced)
			add_key_to_target(place, lfirst(cell));
	}
	add_stored(erasure, table, target, hold_of_copy_sql(target, place_hold_sql(held, held_by)),
			   hold);
}

/*
 * Add the places that have copies of the table's rows.  A move_to table may have a policy that
 * moves the rows further, so targets are followed to any depth.
 * A table without a live place belongs to a move_to table, and its own rows count as copies.
 */
void
copies_add(Erasure *erasure, Table *table)
{
	char *hold =
		psprintf("coalesce(t." OWN_HOLD ", %s)",
				 hold_of_copy_sql(table->relid, place_hold_sql(table->held, table->held_by)));
	List *line = tables_storing(table->relid, &(char *){NULL});
	List *targets = NIL;
	List *more;
	ListCell *cell;

	if (places_include(erasure, table, PLACE_LIVE))
		add_stored(erasure, table, table->relid, "NULL::integer", hold);
	else
		add_moved(erasure, table, table->relid, hold);
	while ((more = rows_oids(catalog_query("SELECT DISTINCT target FROM " MOVES
										   " JOIN pg_class c ON c.oid = target WHERE source = ANY "
										   "($1) AND target <> ALL ($1) ORDER BY 1",
										   "O", line),
							 0)) != NIL)
	{
		targets = list_concat(targets, more);
		foreach(cell, more)
			line = list_concat(line, relation_family(lfirst_oid(cell)));
	}
	foreach(cell, targets)
	{
		check_target(table, lfirst_oid(cell), line);
		add_moved(erasure, table, lfirst_oid(cell), hold);
	}
}
