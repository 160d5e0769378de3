/*
 * Whether a partition still is what was exported.
 *
 * A mark stores the sum of the digests of its rows and their related rows, and stands while they
 * have that sum.  A digest is of a row's values, not of its version: so it tells writes apart
 * within one transaction, works on a shard, and survives a dump.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "nodes/parsenodes.h"
#include "pgtime.h"
#include "utils/typcache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/run.h"
#include "plan/cascade_sql.h"
#include "plan/exports.h"
#include "plan/key_record.h"
#include "plan/related_rows.h"
#include "plan/rule_sql.h"
#include "plan/units.h"

PG_FUNCTION_INFO_V1(retention_row_digest);

static char *
digest_sql(Oid relid)
{
	return psprintf("_retention.row_digest(ROW(%s))",
					strings_join(columns_sql("t", columns_of(relid)), ", "));
}

/* An integer for the row "t"; 0 if the policy is not export_only. */
char *
exports_digest_sql(const Rule *rule)
{
	return policy_has(rule->policy, OPT_EXPORT_ONLY) ? digest_sql(rule->relid) : pstrdup("0");
}

/* Does the key delete rows of another table than the policy's, whose rows have their own marks? */
static bool
key_deletes(const Graph *graph, const Link *key)
{
	return key->effect == FKCONSTR_ACTION_CASCADE && !table_is_updated(graph, key->parent) &&
		   key->child->number > 0 && (key->declared || key->kind == LINK_CASCADE);
}

/* Rows that the policy's owner cannot read are no part of its export. */
static bool
key_is_readable(const Rule *rule, const Link *key)
{
	return cascade_may_read(list_make2_oid(key->parent->relid, key->key->child),
							relation_owner(rule->relid));
}

/* Of Link: the cascades that a mark covers, and that start where declared links lead. */
static List *
first_cascades(const Rule *rule)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, rule->graph->keys)
	{
		Link *key = lfirst(cell);

		if (key_deletes(rule->graph, key) && !key->declared &&
			key->parent->number <= rule->graph->related_count && key_is_readable(rule, key))
			keys = lappend(keys, key);
	}
	return keys;
}

/* Do the policy's marks cover any other table? */
bool
exports_cover_related(const Rule *rule)
{
	const List *links = rule->graph->links;

	return policy_has(rule->policy, OPT_EXPORT_ONLY) && links != NIL &&
		   (((Link *) linitial(links))->kind == LINK_RELATED || first_cascades(rule) != NIL);
}

/* Do all rows of a partition have the same children by this link? */
static bool
joins_by_partition(const Rule *rule, const Link *link)
{
	bool by_keys = link->parent->number == 0;
	ListCell *cell;

	foreach(cell, link->parent_columns)
		by_keys &= columns_position(rule->keys, ((Column *) lfirst(cell))->name) >= 0;
	return by_keys;
}

static bool
loses_rows(const Graph *graph, Oid relid)
{
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		const Table *table = lfirst(cell);

		if (!table->terminal && table->matters && relations_share_rows(table->relid, relid))
			return true;
	}
	return false;
}

/* Can a batch change the rows that a mark covers only by deleting those that it has reached? */
static bool
only_deletes_reach(const Rule *rule)
{
	const Graph *graph = rule->graph;
	bool only = !graph->updates && !graph->side_effects && !graph->interdependent &&
				!rule->reads_other_rows;
	ListCell *cell;

	foreach(cell, graph->all_links)
	{
		const Link *link = lfirst(cell);

		if (link->child->terminal)
			only &= !loses_rows(graph, link->child->relid);
		else if (link->kind == LINK_CASCADE)
			only &= link->child->related == NULL && key_is_readable(rule, link);
	}
	return only;
}

/* Has a parent that went left a related row behind, for another parent that shares it? */
static bool
leaves_shared_rows(const Rule *rule, const RelatedRows *reach, int taken)
{
	ListCell *cell;

	foreach(cell, rule->graph->links)
	{
		const Link *link = lfirst(cell);
		Store *parents = reach->sets[link->parent->number];
		Statement *statement = statement_create();

		if (link->kind == LINK_RELATED && parents != NULL && !link->parent_is_unique &&
			!joins_by_partition(rule, link) &&
			statement_int(
				statement,
				psprintf("SELECT count(*) FROM %s p JOIN %s t ON %s WHERE %s",
						 statement_source(statement, parents), link->source,
						 related_rows_match_sql(link),
						 sql_and(psprintf("p.unit < %d", taken),
								 link->only_where != NULL ? link->only_where->sql : NULL))) > 0)
			return true;
	}
	return false;
}

/*
 * By how much a slice has lowered the checksum of its partition's related rows, or WEIGHT_UNKNOWN
 * if only reading the rest can tell.  The slice was the units of "reach" below "taken", and each
 * set has a row only once.
 */
int64
exports_weigh_slice(const Rule *rule, const RelatedRows *reach, int taken)
{
	int64 weight = 0;

	if (!exports_cover_related(rule) || !only_deletes_reach(rule) ||
		leaves_shared_rows(rule, reach, taken))
		return WEIGHT_UNKNOWN;
	for (int i = 1; i < reach->count; i++)
	{
		const Table *table = graph_table(rule->graph, i);
		Store *set = reach->sets[i];

		if (set == NULL || table->terminal || (table->related == NULL && !table->followed))
			continue;
		for (store_rewind(set); store_next(set);)
		{
			if (DatumGetInt64(set->row->tts_values[RELATED_UNIT]) < taken)
				weight += row_weight(DatumGetTransactionId(set->row->tts_values[RELATED_XMIN]));
		}
	}
	return weight;
}

/* "first", and what links read of the row "t", named as in a set of related rows. */
static char *
with_link_columns(const char *first, const Table *table)
{
	return table_add_link_columns(psprintf("%s, t.tableoid AS heap", first), table);
}

/* The rows that the link reaches from the set of its parent, once for each value of "tags". */
static char *
children_sql(const Link *link, const List *tags, const char *weight)
{
	List *parent_list = list_copy(tags);
	List *passed = NIL;
	ListCell *cell;

	foreach(cell, tags)
		passed = lappend(passed, psprintf("p.%s", (char *) lfirst(cell)));
	foreach(cell, link->parent_columns)
	{
		char *name = psprintf(
			"c%d", columns_position(link->parent->columns, ((Column *) lfirst(cell))->name) + 1);

		if (!strings_contain(parent_list, name))
			parent_list = lappend(parent_list, name);
	}
	passed = lappend(passed, psprintf("%s AS weight", weight));
	return psprintf("SELECT %s FROM (SELECT DISTINCT %s FROM s%d) p JOIN %s t ON %s%s",
					with_link_columns(strings_join(passed, ", "), link->child),
					strings_join(parent_list, ", "), link->parent->number, link->source,
					related_rows_match_sql(link),
					sql_where(link->only_where != NULL ? link->only_where->sql : NULL));
}

static char *
weight_sql(Oid relid, bool by_version)
{
	return by_version ? pstrdup("_retention.row_weight(t.xmin)") : digest_sql(relid);
}

/* The columns of the set "cascaded", for the row "t" that the key takes. */
static char *
cascaded_list(const Link *key, const char *from, const List *tags, bool by_version)
{
	char *list = psprintf("%s AS weight, %d AS place, t.tableoid AS heap, t.ctid AS tid",
						  weight_sql(key->key->child, by_version), key->child->number);
	ListCell *cell;

	foreach(cell, tags)
		list = psprintf("%s, %s.%s", list, from, (char *) lfirst(cell));
	return list;
}

/*
 * A query for the set "cascaded": each row that these keys take, and all that further keys take
 * with it, once for each value of "tags".  Keys may form cycles.  A recursive term may name its set
 * only once, hence "w".
 */
static char *
cascaded_sql(const Rule *rule, const List *keys, const List *tags, bool by_version)
{
	List *first = NIL;
	List *further = NIL;
	char *sql;
	ListCell *cell;

	foreach(cell, keys)
	{
		const Link *key = lfirst(cell);

		first =
			lappend(first, psprintf("SELECT %s FROM s%d p JOIN %s t ON %s",
									cascaded_list(key, "p", tags, by_version), key->parent->number,
									key->source, related_rows_match_sql(key)));
	}
	foreach(cell, rule->graph->keys)
	{
		const Link *key = lfirst(cell);

		if (!key_deletes(rule->graph, key) || key->parent->number == 0 || !key->parent->followed ||
			!key_is_readable(rule, key))
			continue;
		further = lappend(
			further,
			psprintf("SELECT %s FROM w JOIN %s p ON w.place = %d AND p.tableoid = w.heap AND "
					 "p.ctid = w.tid JOIN %s t ON %s%s",
					 cascaded_list(key, "w", tags, by_version), key->parent->name,
					 key->parent->number, key->source,
					 link_match_sql(key, columns_sql("p", key->parent_columns),
									columns_sql("t", key->child_columns)),
					 sql_where(key->parent_heaps != NIL ? sql_oid_in("w.heap", key->parent_heaps)
														: NULL)));
	}
	sql = psprintf("SELECT DISTINCT * FROM (%s) f", strings_join(first, " UNION ALL "));
	return further == NIL ? sql
						  : psprintf("%s UNION (WITH w AS (TABLE cascaded) %s)", sql,
									 strings_join(further, " UNION ALL "));
}

/*
 * A query for (weight, tags...) with a row for each related row of the rows in "seed".  That has
 * the columns "tags", which tell partitions apart, and those of with_link_columns().  A row
 * that partitions share counts for each, so that one's sum does not depend on the others.
 */
static char *
related_sql(const Rule *rule, const char *seed, const List *tags, bool by_version)
{
	List *sets = list_make1(psprintf("s0 AS (%s)", seed));
	List *cascades = first_cascades(rule);
	List *all = NIL;

	for (int i = 1; i <= rule->graph->related_count; i++)
	{
		const Table *table = graph_table(rule->graph, i);
		List *branches = NIL;
		ListCell *cell;

		foreach(cell, rule->graph->links)
		{
			const Link *link = lfirst(cell);

			if (link->kind == LINK_RELATED && link->child == table)
				branches = lappend(branches,
								   children_sql(link, tags, weight_sql(table->relid, by_version)));
		}
		if (branches == NIL)
			continue;
		sets = lappend(sets, psprintf("s%d AS (%s)", i, strings_join(branches, " UNION ALL ")));
		all = lappend(all, psprintf("SELECT weight, %s FROM s%d", strings_join(tags, ", "), i));
	}
	if (cascades != NIL)
	{
		sets = lappend(
			sets, psprintf("cascaded AS (%s)", cascaded_sql(rule, cascades, tags, by_version)));
		all = lappend(all, psprintf("SELECT weight, %s FROM cascaded", strings_join(tags, ", ")));
	}
	return psprintf("WITH RECURSIVE %s %s", strings_join(sets, ", "),
					strings_join(all, " UNION ALL "));
}

/*
 * A query for (digest, keys...)  over the policy's rows that meet "condition", and their related
 * rows.
 */
char *
exports_rows_sql(const Rule *rule, const char *condition)
{
	char *from =
		psprintf("%s t%s", rule->table, sql_where(sql_and(condition, rule_sql_scope(rule))));
	List *tags = NIL;
	List *keys = NIL;
	char *own;
	ListCell *cell;

	foreach(cell, rule->keys)
	{
		tags = lappend(tags, psprintf("k%d", foreach_current_index(cell) + 1));
		keys = lappend(keys,
					   psprintf("%s AS %s", column_sql("t", lfirst(cell)), (char *) llast(tags)));
	}
	own = psprintf("SELECT %s AS digest, %s FROM %s", exports_digest_sql(rule),
				   strings_join(keys, ", "), from);
	if (!exports_cover_related(rule))
		return own;
	return psprintf(
		"%s UNION ALL (%s)", own,
		related_sql(rule,
					psprintf("SELECT %s FROM %s",
							 with_link_columns(strings_join(keys, ", "), graph_root(rule->graph)),
							 from),
					tags, false));
}

/*
 * Rows (number, sum), in order, for those of the units that have related rows.  The sum is of their
 * digests; or with "by_version", which is cheaper, a checksum of their versions.
 */
Rows *
exports_sum_related(const Rule *rule, const List *patterns, Store *units, bool by_version)
{
	Statement *statement = statement_create();
	char *seed =
		units_join_sql(rule, patterns, with_link_columns("u.number", graph_root(rule->graph)),
					   statement_source(statement, units), rule->table, NULL);

	return statement_rows(
		statement, psprintf("SELECT number, sum(weight)::bigint FROM (%s) r GROUP BY 1 ORDER BY 1",
							related_sql(rule, seed, list_make1("number"), by_version)));
}

/*
 * The runs whose export marks still match their partitions, as rows (id, number of rows).  The
 * table is read only if there are marks.
 */
Store *
exports_standing(const Rule *rule)
{
	Statement *statement = statement_create();
	Store *marks = runs_marked(rule->policy->name);
	char *keys = units_key_names(rule->keys);
	List *values;
	char *record;
	Store *standing;

	if (marks->count == 0)
		return marks;
	record = key_record_sql("r.key", rule->keys, &values);
	standing = key_query(
		rule, "a stored run", statement,
		psprintf(
			"SELECT min(id) AS id, count(*) - 1 FROM (SELECT NULL::bigint, * FROM (%s) d UNION ALL "
			"SELECT r.id, -r.export_digest, %s FROM %s r, %s) a (id, digest, %s) "
			"GROUP BY %s HAVING count(id) = 1 AND sum(digest) = 0",
			exports_rows_sql(rule, NULL), strings_join(values, ", "),
			statement_source(statement, marks), record, keys, keys));
	store_close(marks);
	return standing;
}

/*
 * Hash the text of the row's values.  NULLs are skipped, so adding an empty column changes no hash.
 */
static uint64
hash_values(HeapTupleHeader row)
{
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	uint64 hash = 0;

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		const char *text =
			nulls[i] ? NULL : datum_to_text(values[i], TupleDescAttr(desc, i)->atttypid);

		if (text != NULL)
			hash =
				hash_bytes_extended((const unsigned char *) text, (int) strlen(text), hash + i + 1);
	}
	ReleaseTupleDesc(desc);
	return hash;
}

/*
 * _retention.row_digest(record): a hash of the row's values.  It is above 0, so that a new row
 * always changes a sum.
 *
 * Marks store these sums, so the result must stay the same in later releases.  role_enter() has
 * fixed every setting that affects how values print, except the time zone, which is fixed here.
 */
Datum
retention_row_digest(PG_FUNCTION_ARGS)
{
	pg_tz *zone = session_timezone;
	volatile uint64 hash = 0;

	session_timezone = pg_tzset("GMT");
	PG_TRY();
	{
		hash = hash_values(PG_GETARG_HEAPTUPLEHEADER(0));
	}
	PG_FINALLY();
	{
		session_timezone = zone;
	}
	PG_END_TRY();
	PG_RETURN_INT32((int32) (hash % PG_INT32_MAX) + 1);
}
