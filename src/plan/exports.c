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
#include "pgtime.h"
#include "utils/typcache.h"

#include "base/sqltext.h"
#include "metadata/run.h"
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

/* Do the policy's marks cover any related table? */
bool
exports_cover_related(const Rule *rule)
{
	const List *links = rule->graph->links;

	return policy_has(rule->policy, OPT_EXPORT_ONLY) && links != NIL &&
		   ((Link *) linitial(links))->kind == LINK_RELATED;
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
					table_add_link_columns(strings_join(passed, ", "), link->child),
					strings_join(parent_list, ", "), link->parent->number, link->source,
					related_rows_match_sql(link),
					sql_where(link->only_where != NULL ? link->only_where->sql : NULL));
}

/*
 * A query for (weight, tags...) with a row for each related row of the rows in "seed".  That has
 * the columns "tags", which tell partitions apart, and those of table_add_link_columns().  A row
 * that partitions share counts for each, so that one's sum does not depend on the others.
 */
static char *
related_sql(const Rule *rule, const char *seed, const List *tags, bool by_version)
{
	List *sets = list_make1(psprintf("s0 AS (%s)", seed));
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
				branches =
					lappend(branches, children_sql(link, tags,
												   by_version ? "_retention.row_weight(t.xmin)"
															  : digest_sql(table->relid)));
		}
		if (branches == NIL)
			continue;
		sets = lappend(sets, psprintf("s%d AS (%s)", i, strings_join(branches, " UNION ALL ")));
		all = lappend(all, psprintf("SELECT weight, %s FROM s%d", strings_join(tags, ", "), i));
	}
	return psprintf("WITH %s %s", strings_join(sets, ", "), strings_join(all, " UNION ALL "));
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
	return psprintf("%s UNION ALL (%s)", own,
					related_sql(rule,
								psprintf("SELECT %s FROM %s",
										 table_add_link_columns(strings_join(keys, ", "),
																graph_root(rule->graph)),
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
		units_join_sql(rule, patterns, table_add_link_columns("u.number", graph_root(rule->graph)),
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
