/*
 * retention_check(): large objects that a purge would leave behind.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "check/check.h"
#include "metadata/private.h"
#include "policy/definition.h"

#define SAMPLE_ROWS 1000

typedef struct Sample
{
	const Table *table;
	const Column *column;
	bool other_oids; /* it has values, and none of them names a large object */
} Sample;

static void
read_sample(void *arg)
{
	Sample *sample = arg;

	sample->other_oids =
		statement_int(
			NULL,
			psprintf(
				"SELECT (count(v) > 0 AND count(m.oid) = 0)::int::bigint FROM (SELECT %s::oid FROM %s t LIMIT %d) s (v) "
				"LEFT JOIN pg_largeobject_metadata m ON m.oid = v",
				column_sql("t", sample->column), sample->table->name, SAMPLE_ROWS)) > 0;
}

static bool
trigger_unlinks(const Table *table, const Column *column)
{
	return catalog_query(
			   "SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = ANY ($1) AND "
			   "tgtype & 8 <> 0 AND tgenabled IN ('O', 'A') AND (prosrc ~* '\\mlo_unlink\\M' OR "
			   "prosrc = 'lo_manage' AND tgargs = convert_to($2, getdatabaseencoding()) || '\\x00'::bytea)",
			   "Ot", relation_family(table->relid), column->name)
			   ->count > 0;
}

/* Of Column.  As for vacuumlo, any oid may name a large object, unless a sample says otherwise. */
static List *
columns_left_behind(const Table *table)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, columns_of(table->relid))
	{
		Sample sample = {table, lfirst(cell), false};

		if (getBaseType(sample.column->type) != OIDOID || trigger_unlinks(table, sample.column))
			continue;
		(void) attempt_unless_locked(read_sample, &sample);
		if (!sample.other_oids)
			found = lappend(found, lfirst(cell));
	}
	return found;
}

static char *
unlinking_option(const List *columns)
{
	char *statement =
		psprintf("SELECT lo_unlink(m.oid) FROM pg_largeobject_metadata m WHERE m.oid IN "
				 "(SELECT unnest(ARRAY[%s]::oid[]) FROM purged p)",
				 strings_join(columns_sql("p", columns), ", "));

	return psprintf(", on_purge => %s", quote_literal_cstr(statement));
}

static void
check_table(Check *check, const Rule *rule, const Table *table)
{
	const char *on_purge = table->number == 0		? policy_text(rule->policy, OPT_ON_PURGE)
						   : table->related != NULL ? table->related->on_purge
													: NULL;
	List *columns = on_purge == NULL || strcasestr(on_purge, "unlink") == NULL
						? columns_left_behind(table)
						: NIL;
	char *problem;

	if (columns == NIL)
		return;
	problem = psprintf(
		"a purge leaves behind the large objects that %s names in %s; run vacuumlo, or, if no two rows share "
		"one, unlink them with on_purge",
		table->name, columns_spelling(columns));
	if (table->number == 0 && on_purge == NULL && !policy_has(rule->policy, OPT_UNDO_FOR))
		check_report(
			check, SEVERITY_WARNING, problem,
			definition_call("alter_policy", rule->policy->name, unlinking_option(columns)));
	else
		check_report_pause(check, SEVERITY_WARNING, problem);
}

void
check_large_objects(Check *check, const Rule *rule)
{
	ListCell *cell;

	if (strcmp(rule->policy->action->name, "purge") != 0 || rule->foreign)
		return;
	foreach(cell, rule->graph->tables)
	{
		const Table *table = lfirst(cell);

		if (!table->terminal && check_table_is_written(table))
			check_table(check, rule, table);
	}
}
