/*
 * Members: the values of a routing column, and sets of them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/private.h"
#include "overlap/member.h"

#define MEMBERS_IN_MESSAGE 5

Routing *
routing_of(Oid relid, Column *column)
{
	Routing *routing = palloc(sizeof(Routing));
	Oid base = getBaseType(column->type);
	TypeCacheEntry *entry = lookup_type_cache(base, TYPECACHE_EQ_OPR | TYPECACHE_CMP_PROC_FINFO);
	Oid right;

	if (!OidIsValid(entry->eq_opr) || !OidIsValid(entry->cmp_proc) || type_is_rowtype(base) ||
		!OidIsValid(get_array_type(base)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" named in member_column has type %s, which cannot route",
					   column->name, format_type_be(column->type)),
				errhint("Name a column of single values that can be sorted, such as a date."));
	routing->relid = relid;
	routing->column = column;
	routing->compare = &entry->cmp_proc_finfo;

	/* postgres_fdw does not send a condition that has to convert an array. */
	op_input_types(entry->eq_opr, &routing->type, &right);
	if (IsPolymorphicType(routing->type))
		routing->type = base;
	return routing;
}

/* Like routing_of(), for a column name that comes from the extension's tables. */
Routing *
routing_by_name(Oid relid, const char *name)
{
	Column *column = column_by_name(relid, name);

	if (column == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("routing column \"%s\" does not exist in table %s", name, sql_relation(relid)));
	return routing_of(relid, column);
}

/* Act as "role", under settings in which every node prints and reads a member alike. */
void
routing_enter(RoleSwitch *sw, Oid role)
{
	role_enter(sw, role, NULL, "UTC");
}

char *
routing_as_array(const Routing *routing, const char *sql)
{
	return psprintf("%s::%s", sql, sql_type(get_array_type(routing->type), -1));
}

/* "values" is SQL for an array, or a query, of the routing's type. */
char *
routing_equals_any(const Routing *routing, const char *alias, const char *values)
{
	Oid equality = lookup_type_cache(routing->type, TYPECACHE_EQ_OPR)->eq_opr;
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(equality));
	Form_pg_operator form;
	char *sql;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", equality);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	sql = psprintf("%s::%s OPERATOR(%s.%s) ANY (%s)", column_sql(alias, routing->column),
				   sql_type(routing->type, -1),
				   quote_identifier(get_namespace_name(form->oprnamespace)), NameStr(form->oprname),
				   values);
	ReleaseSysCache(tuple);
	return sql;
}

/* A condition that is true for the rows of these members, and false or NULL for the rest. */
char *
routing_among(const Routing *routing, const char *alias, const List *members)
{
	ArrayBuildState *array = initArrayResult(routing->type, CurrentMemoryContext, false);
	char *is_null = NULL;
	char *literal;
	ListCell *cell;

	foreach(cell, members)
	{
		Member *member = lfirst(cell);

		if (member->text == NULL)
			is_null = psprintf("%s IS NULL", column_sql(alias, routing->column));
		else
			accumArrayResult(array, member->value, false, routing->type, CurrentMemoryContext);
	}
	literal =
		sql_literal(makeArrayResult(array, CurrentMemoryContext), get_array_type(routing->type));
	return sql_or(routing_equals_any(routing, alias, literal), is_null);
}

static Member *
member_of_value(const Routing *routing, Datum value, bool isnull)
{
	Member *member = palloc0(sizeof(Member));
	int16 length;
	bool by_value;

	if (isnull)
		return member;
	get_typlenbyval(routing->type, &length, &by_value);
	member->value = length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
								 : datumCopy(value, by_value, length);
	member->text = datum_to_text(member->value, routing->type);
	return member;
}

Member *
member_of_text(const Routing *routing, const char *text)
{
	Member *member = palloc0(sizeof(Member));

	if (text == NULL)
		return member;
	member->text = pstrdup(text);
	member->value = datum_from_text(text, routing->type);
	return member;
}

List *
members_of_texts(const Routing *routing, const List *texts)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, texts)
		members = lappend(members, member_of_text(routing, lfirst(cell)));
	return members_sort(routing, members);
}

/* The set of a text column's values. */
List *
members_of_rows(const Routing *routing, const Rows *rows, int column)
{
	return members_of_texts(routing, rows_texts(rows, column));
}

/* Read what a user typed, under that user's own settings: call it outside routing_enter(). */
List *
members_as_typed(const Routing *routing, const List *texts)
{
	List *members = members_of_texts(routing, texts);
	RoleSwitch sw;
	ListCell *cell;

	routing_enter(&sw, GetUserId());
	foreach(cell, members)
	{
		Member *typed = lfirst(cell);

		lfirst(cell) = member_of_value(routing, typed->value, typed->text == NULL);
	}
	role_leave(&sw);
	return members;
}

/* The set of a query's rows (member, rows, checksum). */
List *
members_of_counts(const Routing *routing, const Rows *rows)
{
	List *members = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		bool isnull;
		Datum value = rows_datum(rows, i, 0, &isnull);
		Member *member = member_of_value(routing, value, isnull);

		member->rows = rows_int(rows, i, 1);
		member->checksum = rows_int(rows, i, 2);
		members = lappend(members, member);
	}
	return members_sort(routing, members);
}

/*
 * Count the rows of each member.  postgres_fdw sends GROUP BY to the remote server, but not
 * DISTINCT.
 */
static List *
count_where(const Routing *routing, const char *condition, const char *checksum)
{
	char *sql = psprintf("SELECT %s, count(*), %s FROM %s t%s GROUP BY 1 LIMIT %d",
						 column_sql("t", routing->column), checksum, sql_relation(routing->relid),
						 sql_where(condition), MAX_MEMBERS + 1);

	return members_of_counts(routing, statement_rows(NULL, sql));
}

/* Those of these members that the table has, each with its number of rows. */
List *
members_count(const Routing *routing, const List *among)
{
	return among == NIL ? NIL : count_where(routing, routing_among(routing, "t", among), "0");
}

List *
members_count_all(const Routing *routing)
{
	return count_where(routing, NULL, "0");
}

/*
 * Like members_count(), but also gives each member a checksum that changes when one of its rows is
 * written.  Foreign rows have no xmin, so their checksum is only their count.
 */
List *
members_weigh(const Routing *routing, const List *among)
{
	const char *checksum = heaps_foreign(relation_heaps(routing->relid)) != NIL
							   ? "count(*)"
							   : "sum(_retention.row_weight(t.xmin))";

	return among == NIL ? NIL : count_where(routing, routing_among(routing, "t", among), checksum);
}

/* NULL sorts last. */
static int
compare_members(const Routing *routing, const Member *a, const Member *b)
{
	if (a->text == NULL || b->text == NULL)
		return (a->text == NULL) - (b->text == NULL);
	return DatumGetInt32(
		FunctionCall2Coll(routing->compare, routing->column->collation, a->value, b->value));
}

static int
compare_cells(const void *a, const void *b, void *routing)
{
	return compare_members(routing, lfirst((const ListCell *) a), lfirst((const ListCell *) b));
}

/* Make a set of any list of members.  The list is reordered. */
List *
members_sort(const Routing *routing, List *members)
{
	List *set = NIL;
	ListCell *cell;

	if (members != NIL)
		qsort_arg(members->elements, members->length, sizeof(ListCell), compare_cells,
				  unconstify(Routing *, routing));
	foreach(cell, members)
	{
		if (set == NIL || compare_members(routing, llast(set), lfirst(cell)) != 0)
			set = lappend(set, lfirst(cell));
	}
	if (list_length(set) > MAX_MEMBERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("column \"%s\" of table %s has more members than the limit of %d",
					   routing->column->name, sql_relation(routing->relid), MAX_MEMBERS),
				errhint("Route by a coarser column, such as a date."));
	return set;
}

/* The member's index in the sorted "set", from 0, or -1 if it is not there. */
int
members_position(const Routing *routing, const List *set, const Member *member)
{
	int low = 0;
	int high = list_length(set);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int order = compare_members(routing, list_nth(set, middle), member);

		if (order == 0)
			return middle;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

Member *
members_find(const Routing *routing, const List *set, const Member *member)
{
	int position = members_position(routing, set, member);

	return position < 0 ? NULL : list_nth(set, position);
}

List *
members_except(const Routing *routing, const List *set, const List *others)
{
	List *rest = NIL;
	ListCell *cell;

	foreach(cell, set)
	{
		if (members_find(routing, others, lfirst(cell)) == NULL)
			rest = lappend(rest, lfirst(cell));
	}
	return rest;
}

/* The members that are in both sets.  The entries, with their counts, are taken from "set". */
List *
members_intersect(const Routing *routing, const List *set, const List *others)
{
	return members_except(routing, set, members_except(routing, set, others));
}

List *
members_texts(const List *members)
{
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, members)
		texts = lappend(texts, ((Member *) lfirst(cell))->text);
	return texts;
}

/* For messages: "member 'FR'", "members 'DE', 'FR' and 3 more". */
char *
members_phrase(const List *members)
{
	int shown = Min(list_length(members), MEMBERS_IN_MESSAGE);
	int more = list_length(members) - shown;
	List *names = NIL;

	for (int i = 0; i < shown; i++)
	{
		Member *member = list_nth(members, i);

		names = lappend(names, member->text != NULL ? quote_literal_cstr(member->text) : "NULL");
	}
	return psprintf("%s %s%s", shown == 1 ? "member" : "members", strings_join(names, ", "),
					more > 0 ? psprintf(" and %d more", more) : "");
}

/* Members' texts as the text of an array, in which they travel between nodes. */
char *
members_array_text(const List *texts)
{
	return rows_text(catalog_query("SELECT $1", "T", texts), 0, 0);
}
