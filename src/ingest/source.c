/*
 * The query from which an ingest takes its rows.
 *
 * It is the caller's own SQL: it runs as the caller, under the caller's settings.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/expression.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "ingest/source.h"

/* The one statement in the text, without what surrounds it. */
static char *
bare_statement(const char *typed)
{
	const RawStmt *statement = linitial(raw_parser(typed, RAW_PARSE_DEFAULT));
	const char *start = typed + statement->stmt_location;

	return statement->stmt_len > 0 ? pnstrdup(start, statement->stmt_len) : pstrdup(start);
}

static SourceColumn *
match_column(const Source *source, const TargetEntry *entry, Oid relid)
{
	SourceColumn *column = palloc(sizeof(SourceColumn));
	Column *target = column_by_name(relid, entry->resname);

	if (target == NULL)
		target = column_require(relid, entry->resname, "source");
	if (source_column(source, target->name) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("source returns column \"%s\" twice", target->name),
				errhint("List the columns that you want, and name them with AS."));
	if (target->generated || target->always_identity)
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("source returns column \"%s\", which %s generates", target->name,
					   sql_relation(relid)),
				errhint("Leave that column out of the query."));
	*column = (SourceColumn){entry->resname, target, exprType((Node *) entry->expr)};
	if (can_coerce_type(1, &column->type, &target->type, COERCION_ASSIGNMENT))
		return column;

	/* A CSV file gives text, and so do a bare NULL and a quoted constant. */
	if (TypeCategory(column->type) != TYPCATEGORY_STRING)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("source returns column \"%s\" as %s, but in %s it has type %s", target->name,
					   format_type_be(column->type), sql_relation(relid),
					   format_type_be(target->type)),
				errhint("Cast it in the query."));
	column->type = getBaseType(target->type);
	return column;
}

/* Check the query, and match its columns to the table's by name. */
Source *
source_parse(const char *typed, Oid relid)
{
	Query *query = expression_check_query("source", typed);
	Source *source = palloc0(sizeof(Source));
	ListCell *cell;

	source->sql = bare_statement(typed);
	foreach(cell, query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			source->columns = lappend(source->columns, match_column(source, lfirst(cell), relid));
	}
	if (source->columns == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("source returns no column"),
				errhint("List the columns to store, or write SELECT *."));
	return source;
}

/* The one that fills this column of the table, or NULL. */
const SourceColumn *
source_column(const Source *source, const char *target)
{
	ListCell *cell;

	foreach(cell, source->columns)
	{
		const SourceColumn *column = lfirst(cell);

		if (strcmp(column->target->name, target) == 0)
			return column;
	}
	return NULL;
}

static char *
source_cast_sql(const SourceColumn *column, const char *value)
{
	return psprintf("%s::%s", value, sql_type(column->type, -1));
}

static char *
value_sql(const SourceColumn *column)
{
	return source_cast_sql(column, psprintf("s.%s", quote_identifier(column->name)));
}

/* Is "value", which has the column's type, above the mark or, with "or_equal", at it? */
char *
source_above_sql(const SourceColumn *column, const char *value, const char *mark, bool or_equal)
{
	const TypeCacheEntry *type =
		lookup_type_cache(column->type, TYPECACHE_GT_OPR | TYPECACHE_LT_OPR);

	if (mark == NULL)
		return psprintf("%s IS DISTINCT FROM NULL", value);
	return sql_operator(value, column->type, or_equal ? get_negator(type->lt_opr) : type->gt_opr,
						source_cast_sql(column, quote_literal_cstr(mark)), column->type);
}

static char *
range_sql(const SourceRange *range)
{
	const SourceColumn *column = range->column;
	char *sql =
		range->only_new ? source_above_sql(column, value_sql(column), range->from, true) : NULL;

	if (range->up_to == NULL)
		return sql;
	return sql_and(sql, psprintf("(%s) IS NOT TRUE",
								 source_above_sql(column, value_sql(column), range->up_to, false)));
}

/*
 * Its rows, under the names of the table's columns.  The bounds are constants, which an index or a
 * remote server can use.
 */
Store *
source_read(const Source *source, const SourceRange *range)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, source->columns)
	{
		const SourceColumn *each = lfirst(cell);

		values = lappend(values, psprintf("%s AS %s", value_sql(each), each->target->quoted));
	}
	return statement_store_user_query(psprintf("SELECT %s FROM (\n%s\n) s%s",
											   strings_join(values, ", "), source->sql,
											   sql_where(range_sql(range))));
}

/*
 * The greatest of "so_far" and the column's values in those rows "t" that meet "condition", as
 * exact text; or NULL.
 */
char *
source_greatest(Store *rows, const SourceColumn *column, const char *condition, const char *so_far)
{
	Statement *statement = statement_create();
	RoleSwitch role;
	char *greatest;

	role_enter(&role, GetUserId(), NULL, NULL);
	greatest = rows_text(
		statement_rows(statement,
					   psprintf("SELECT %s FROM %s t%s UNION ALL SELECT %s "
								"ORDER BY 1 DESC NULLS LAST LIMIT 1",
								column_sql("t", column->target), statement_source(statement, rows),
								sql_where(condition),
								source_cast_sql(column, so_far != NULL ? quote_literal_cstr(so_far)
																	   : "NULL"))),
		0, 0);
	role_leave(&role);
	return greatest;
}

/* How many of "rows" are above the mark or, with "or_equal", at it. */
int64
source_count_above(Store *rows, const SourceColumn *column, const char *mark, bool or_equal)
{
	Statement *statement = statement_create();
	RoleSwitch role;
	int64 count;

	role_enter(&role, GetUserId(), NULL, NULL);
	count = statement_int(
		statement,
		psprintf("SELECT count(*) FROM %s t WHERE %s", statement_source(statement, rows),
				 source_above_sql(column, column_sql("t", column->target), mark, or_equal)));
	role_leave(&role);
	return count;
}
