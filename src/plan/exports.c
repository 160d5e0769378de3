/*
 * Whether a partition still is what was exported.
 *
 * A mark stores the sum of its rows' digests, and stands while they have that sum.  A digest is of
 * a row's values, not of its version: so it tells writes apart within one transaction, works on a
 * shard, and survives a dump.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "pgtime.h"
#include "utils/typcache.h"

#include "base/sqltext.h"
#include "metadata/run.h"
#include "plan/exports.h"
#include "plan/overrides.h"
#include "plan/rule_sql.h"
#include "plan/units.h"

PG_FUNCTION_INFO_V1(retention_row_digest);

/* An integer for the row "t"; 0 if the policy is not export_only. */
char *
exports_digest_sql(const Rule *rule)
{
	if (!policy_has(rule->policy, OPT_EXPORT_ONLY))
		return pstrdup("0");
	return psprintf("_retention.row_digest(ROW(%s))",
					strings_join(columns_sql("t", columns_of(rule->relid)), ", "));
}

/* The runs whose marks stand: "id", and their rows.  It reads the table only if there are marks. */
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
			"SELECT min(id) AS id, count(*) - 1 FROM (SELECT NULL::bigint, %s, %s FROM %s t%s UNION ALL "
			"SELECT r.id, -r.export_digest, %s FROM %s r, %s) a (id, digest, %s) "
			"GROUP BY %s HAVING count(id) = 1 AND sum(digest) = 0",
			exports_digest_sql(rule), strings_join(columns_sql("t", rule->keys), ", "), rule->table,
			sql_where(rule_sql_scope(rule)), strings_join(values, ", "),
			statement_source(statement, marks), record, keys, keys));
	store_close(marks);
	return standing;
}

/* NULLs add nothing, so a new column without values changes no digest. */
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
 * _retention.row_digest(record): above 0, so that a new row always changes a sum.  Marks store it,
 * so it must stay the same in later releases.  role_enter() fixes how values print, but for the
 * zone.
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
