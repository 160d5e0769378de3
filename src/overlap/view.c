/*
 * Overlap views: how they are stored, and the SQL that they are made of.
 *
 * A view is a UNION ALL with a branch for each source.  A branch gets its routes from scalar
 * subqueries, which postgres_fdw sends to the remote server as parameters, along with the reader's
 * own conditions.  All branches read the routes under the statement's snapshot.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/private.h"
#include "overlap/view.h"

/* NULL unless this is an overlap view. */
Overlap *
overlap_find(Oid view)
{
	Rows *rows = catalog_query("SELECT o.id, s.relation::oid, s.member_column"
							   " FROM _retention.overlap o"
							   " JOIN _retention.overlap_source s ON s.overlap = o.id"
							   " WHERE o.relation = $1 ORDER BY s.position",
							   "o", view);
	Overlap *overlap;

	if (rows->count == 0 || get_rel_name(view) == NULL)
		return NULL;
	overlap = palloc0(sizeof(Overlap));
	overlap->id = rows_text(rows, 0, 0);
	overlap->view = view;
	for (int i = 0; i < rows->count; i++)
		overlap->sources =
			lappend(overlap->sources, routing_by_name(rows_oid(rows, i, 1), rows_text(rows, i, 2)));
	return overlap;
}

Overlap *
overlap_require(Oid view)
{
	Overlap *overlap = overlap_find(view);

	if (overlap == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not an overlap view", sql_relation(view)),
				errhint("Name a view that retention_create_overlap() made."));
	return overlap;
}

/* The OIDs, in order, of the views that route this source by this column. */
List *
overlaps_reading(Oid source, const char *column)
{
	Rows *rows = catalog_query("SELECT c.oid FROM _retention.overlap_source s"
							   " JOIN _retention.overlap o ON o.id = s.overlap"
							   " JOIN pg_class c ON c.oid = o.relation"
							   " WHERE s.relation = $1 AND s.member_column = $2"
							   " ORDER BY 1",
							   "ot", source, column);

	return rows_oids(rows, 0);
}

/* The names of the columns by which this database's views route the source. */
List *
overlap_columns_of(Oid source)
{
	return rows_text_list(catalog_query("SELECT array_agg(DISTINCT member_column)"
										" FROM _retention.overlap_source"
										" WHERE relation = $1",
										"o", source),
						  0, 0);
}

List *
overlap_source_oids(const Overlap *overlap)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, overlap->sources)
		relids = lappend_oid(relids, ((Routing *) lfirst(cell))->relid);
	return relids;
}

/*
 * Can a UNION combine columns of these two collations, and do both treat the same values as equal?
 */
static bool
collations_agree(Oid a, Oid b)
{
	return a == b || ((a == DEFAULT_COLLATION_OID || b == DEFAULT_COLLATION_OID) &&
					  get_collation_isdeterministic(a) && get_collation_isdeterministic(b));
}

/*
 * Require "source" to have each column of "first", with the same type.  A cast in a branch of the
 * view would keep readers' conditions from being passed down to that source.
 */
static void
check_columns(Oid first, Oid source)
{
	ListCell *cell;

	foreach(cell, columns_of(first))
	{
		Column *wanted = lfirst(cell);
		Column *column = column_by_name(source, wanted->name);

		if (column == NULL)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("source %s has no column \"%s\"", sql_relation(source), wanted->name),
				errdetail("Each source needs all columns of the first, %s.", sql_relation(first)));
		if (column->type != wanted->type)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" has type %s in source %s, but %s in %s", column->name,
						   format_type_be(column->type), sql_relation(source),
						   format_type_be(wanted->type), sql_relation(first)),
					errhint("Give it one type in all sources."));
		if (!collations_agree(column->collation, wanted->collation))
			ereport(ERROR, errcode(ERRCODE_COLLATION_MISMATCH),
					errmsg("column \"%s\" has another collation in source %s than in %s",
						   column->name, sql_relation(source), sql_relation(first)),
					errhint("Give it one collation in all sources."));
	}
}

/* Lock the tables, make sure that they can be one view's sources, and return their routings. */
List *
overlap_check_sources(const List *relids, const char *member_column)
{
	Oid first = linitial_oid(relids);
	List *sources = NIL;
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		Column *column;

		relation_lock(relid, AccessShareLock);
		relation_require_table(relid, "source");
		if (list_member_oid(seen, relid))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
					errmsg("sources names %s twice", sql_relation(relid)));
		seen = lappend_oid(seen, relid);
		column = column_require(first, member_column, "member_column");
		check_columns(first, relid);
		sources = lappend(sources, routing_by_name(relid, column->name));
	}
	return sources;
}

/*
 * SQL for the members that are listed for a branch.  A foreign source gets an array, which
 * postgres_fdw sends as a constant and the remote server hashes.  Locally, that array would be
 * searched from end to end for each row, so a plain table gets a subquery, whose result is hashed.
 */
static char *
listed_members_sql(const Overlap *overlap, int position)
{
	Routing *source = list_nth(overlap->sources, position - 1);
	char *call = psprintf("_retention.listed_members('%s', %d, NULL::%s)", overlap->id, position,
						  sql_type(source->type, -1));

	if (get_rel_relkind(source->relid) == RELKIND_RELATION &&
		list_length(relation_family(source->relid)) == 1)
		return psprintf("SELECT pg_catalog.unnest(%s)", call);
	return routing_as_array(source, psprintf("(SELECT %s)", call));
}

/* The first source serves all members but those listed for it; the others, only those listed. */
static char *
branch_condition(const Overlap *overlap, int position)
{
	Routing *source = list_nth(overlap->sources, position - 1);
	char *column = column_sql("t", source->column);
	char *listed = routing_equals_any(source, "t", listed_members_sql(overlap, position));
	char *null_listed = psprintf("(SELECT _retention.lists_null('%s', %d))", overlap->id, position);

	if (position == ROUTE_FIRST)
		return psprintf("%s IS NOT NULL AND NOT %s OR %s IS NULL AND NOT %s", column, listed,
						column, null_listed);
	return psprintf("%s OR %s IS NULL AND %s", listed, column, null_listed);
}

static char *
view_query(const Overlap *overlap)
{
	List *columns = NIL;
	List *branches = NIL;
	ListCell *cell;

	foreach(cell, columns_of(((Routing *) linitial(overlap->sources))->relid))
		columns = lappend(columns, column_sql("t", lfirst(cell)));
	foreach(cell, overlap->sources)
		branches =
			lappend(branches, psprintf("SELECT %s FROM %s t WHERE %s", strings_join(columns, ", "),
									   sql_relation(((Routing *) lfirst(cell))->relid),
									   branch_condition(overlap, foreach_current_index(cell) + 1)));
	return strings_join(branches, " UNION ALL ");
}

/* Create the view, as the current role, and record it.  It has no routes yet. */
Overlap *
overlap_create(Oid schema, const char *name, List *sources)
{
	Overlap *overlap = palloc(sizeof(Overlap));
	ListCell *cell;

	overlap->id = rows_text(catalog_query("SELECT gen_random_uuid()", ""), 0, 0);
	overlap->sources = sources;
	statement_utility(psprintf("CREATE VIEW %s AS %s",
							   quote_qualified_identifier(get_namespace_name(schema), name),
							   view_query(overlap)));
	overlap->view = get_relname_relid(name, schema);
	catalog_query("INSERT INTO _retention.overlap VALUES ($1::uuid, $2)", "to", overlap->id,
				  overlap->view);
	foreach(cell, sources)
	{
		Routing *source = lfirst(cell);

		catalog_query("INSERT INTO _retention.overlap_source VALUES ($1::uuid, $2, $3, $4)", "tnot",
					  overlap->id, foreach_current_index(cell) + 1, source->relid,
					  source->column->name);
	}
	return overlap;
}
