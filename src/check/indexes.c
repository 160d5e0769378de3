/*
 * retention_check(): the indexes that a policy's passes lack.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "check/check.h"
#include "metadata/private.h"
#include "plan/foreignkeys.h"
#include "plan/rule_sql.h"

/* The server lays out a CASE in an index over several lines. */
#define UNSPACED(text) "translate(" text ", E' \\n', '')"

typedef struct WantedIndex
{
	Oid relid;
	List *heaps;
	List *keys;			   /* as CREATE INDEX spells them */
	int needed;			   /* an index will do if it starts with this many of them, in any order */
	const char *method;	   /* one that serves besides btree, or NULL */
	bool partial;		   /* a partial index may serve */
	const char *predicate; /* for an index that must be partial, or NULL */
} WantedIndex;

/*
 * A unique index serves with fewer columns, and one that only leaves out NULLs is as good as whole.
 */
static List *
heaps_lacking(const WantedIndex *index)
{
	Rows *rows = catalog_query(
		"SELECT h.oid FROM pg_class h WHERE h.oid = ANY ($1) AND h.relkind = 'r' AND NOT EXISTS ("
		"SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid "
		"JOIN pg_am m ON m.oid = c.relam WHERE i.indrelid = h.oid AND i.indisvalid AND "
		"m.amname IN ('btree', $3) AND (i.indnkeyatts >= cardinality($2) OR i.indisunique) AND "
		"(i.indpred IS NULL OR $4 OR pg_get_expr(i.indpred, h.oid) IN "
		"(SELECT '(' || k || ' IS NOT NULL)' FROM unnest($2) k)) AND NOT EXISTS ("
		"SELECT FROM generate_series(1, least(i.indnkeyatts, cardinality($2))) n, "
		"pg_get_indexdef(i.indexrelid, n, false) d WHERE NOT EXISTS (SELECT FROM unnest($2) k "
		"WHERE " UNSPACED("k") " IN (" UNSPACED("d") ", '(' || " UNSPACED(
			"d") " || ')')))) ORDER BY h.oid",
		"OTtb", index->heaps, list_truncate(list_copy(index->keys), index->needed), index->method,
		index->partial);

	return rows_oids(rows, 0);
}

/* An index on a partitioned table reaches every leaf, and adopts those that they have. */
static void
want_index(Check *check, const WantedIndex *index, const char *consequence)
{
	List *lacking = index->keys != NIL ? heaps_lacking(index) : NIL;
	char *keys = strings_join(index->keys, ", ");
	ListCell *cell;

	if (lacking != NIL && get_rel_relkind(index->relid) == RELKIND_PARTITIONED_TABLE)
		lacking = list_make1_oid(index->relid);
	foreach(cell, lacking)
	{
		char *table = sql_relation(lfirst_oid(cell));

		check_report_for_owner(
			check, SEVERITY_WARNING, lfirst_oid(cell),
			psprintf("%s has no index on (%s), so %s", table, keys, consequence),
			psprintf("CREATE INDEX ON %s (%s)%s;", table, keys, sql_where(index->predicate)));
	}
}

/* A virtual generated column cannot be indexed. */
static bool
is_virtual(Oid relid, const Column *column)
{
	return get_attgenerated(relid, column->number) == 'v';
}

/* The leading columns, as far as one btree index can have them. */
static List *
column_keys(Oid relid, const List *columns)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);

		if ((column->computed != NULL ? column->quoted == NULL : is_virtual(relid, column)) ||
			!OidIsValid(column_less_than(column)))
			break;
		keys = lappend(keys, pstrdup(column->quoted));
	}
	return keys;
}

/* NULL if no index can serve the time. */
static char *
time_key(const Rule *rule)
{
	const Expression *time = rule->time;
	ListCell *cell;

	if (time == NULL || !rule_sql_time_is_indexable(rule) || !time->immutable || time->whole_row)
		return NULL;
	foreach(cell, time->columns)
	{
		if (is_virtual(rule->relid, lfirst(cell)))
			return NULL;
	}
	if (time->column != NULL)
		return pstrdup(time->column->quoted);
	return expression_deparse(time->node, rule->relid, false);
}

static void
check_rule_index(Check *check, const Rule *rule)
{
	WantedIndex index = {.relid = rule->relid, .heaps = rule->heaps};
	/* With expire_if, rows of every age are read. */
	char *time = rule->expire_if == NULL ? time_key(rule) : NULL;

	/* The time may fail on rows outside only_where, so an index on it must leave them out. */
	if (time != NULL && rule->time_needs_guard && rule->partition == NIL)
	{
		if (rule->only_where->immutable && rule->only_where->relations == NIL &&
			!rule->only_where->whole_row)
			index.predicate = expression_deparse(rule->only_where->node, rule->relid, false);
		else
			time = NULL;
	}
	index.keys = column_keys(rule->relid, rule_unit_keys(rule));
	index.needed = list_length(index.keys);
	if (rule->partition == NIL && time != NULL && index.needed < INDEX_MAX_KEYS &&
		!strings_contain(index.keys, time))
		index.keys = lappend(index.keys, time);
	if (index.needed == 0)
	{
		index.needed = list_length(index.keys);
		index.method = "brin";
	}
	index.partial = rule->only_where != NULL && rule->partition == NIL;
	if (rule->expire_if == NULL || rule->partition != NIL)
		want_index(check, &index, "each pass reads the whole table");
}

static void
want_join_index(Check *check, Oid relid, List *heaps, const List *columns, const char *consequence)
{
	want_index(check,
			   &(WantedIndex){relid, heaps, column_keys(relid, columns), list_length(columns),
							  "hash", false, NULL},
			   consequence);
}

static void
check_related_indexes(Check *check, const Graph *graph)
{
	ListCell *cell;

	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);

		if (link->kind == LINK_RELATED)
			want_join_index(check, link->child->relid, relation_heaps(link->child->relid),
							link->child_columns, "each batch reads all of this related table");
	}
}

static void
check_key_index(Check *check, const Table *parent, const ForeignKey *key)
{
	bool partitioned = get_rel_relkind(key->child) == RELKIND_PARTITIONED_TABLE;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, key->child_columns)
		columns = lappend(columns, column_by_name(key->child, lfirst(cell)));
	want_join_index(check, key->child,
					partitioned ? relation_heaps(key->child) : list_make1_oid(key->child), columns,
					psprintf("its foreign key \"%s\" reads all of it for each row taken from %s",
							 key->name, parent->name));
}

/* With "drops_leaves", the table's own rows go without being searched for. */
void
check_indexes(Check *check, const Rule *rule, bool drops_leaves)
{
	const Policy *policy = rule->policy;
	ListCell *cell;
	ListCell *key;

	if (!drops_leaves && (policy_expires(policy) || policy_keeps(policy) || rule->has_overrides ||
						  policy->action->updates))
		check_rule_index(check, rule);
	check_related_indexes(check, rule->graph);
	foreach(cell, rule->graph->tables)
	{
		const Table *table = lfirst(cell);

		foreach(key, table->keys)
		{
			if (list_member_oid(table->keys_followed, ((ForeignKey *) lfirst(key))->oid))
				check_key_index(check, table, lfirst(key));
		}
	}
}
