/*
 * Keeping stored keys true to their columns, after a change of type or of the time zone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/stored_keys.h"
#include "plan/key_record.h"
#include "plan/rule_sql.h"
#include "policy/keys.h"
#include "policy/respell.h"

typedef struct Respelling
{
	const Rule *rule;
	List *retyped; /* of Column: key columns as they were */
	Store *stored; /* of keys_store() */
	RunKey key;
} Respelling;

typedef struct Conversion
{
	const Rule *rule;
	Column *old;
	Datum key;
} Conversion;

static List *
find_retyped(const Rule *rule, const List *old_fingerprint)
{
	List *retyped = NIL;
	ListCell *cell;

	foreach(cell, rule->keys)
	{
		const Column *column = lfirst(cell);
		Column *old = palloc(sizeof(Column));

		*old = *column;
		old->type = fingerprints_column_type(old_fingerprint, column, rule->relid);
		old->typmod = -1;
		if (OidIsValid(old->type) && old->type != column->type)
			retyped = lappend(retyped, old);
	}
	return retyped;
}

/* Cast one value as ALTER TABLE did the rows': that takes the blanks off a char(n), for one. */
static void
convert(void *arg)
{
	Conversion *conversion = arg;
	Column *old = conversion->old;
	Statement *statement = statement_create();
	char *key = statement_bind(statement, JSONBOID, conversion->key);
	List *values;
	char *record = key_record_sql(key, list_make1(old), &values);
	RoleSwitch role;
	Rows *rows;

	policy_enter(conversion->rule->policy, &role);
	rows = statement_rows(
		statement,
		psprintf(
			"SELECT jsonb_set(%s, ARRAY[%s], coalesce(to_jsonb(%s::%s), 'null'), false) FROM %s",
			key, quote_literal_cstr(old->name), column_sql("k", old),
			sql_type(column_by_name(conversion->rule->relid, old->name)->type, -1), record));
	role_leave(&role);
	conversion->key = rows_datum(rows, 0, 0, &(bool){false});
}

static void
respell_one(void *arg)
{
	Respelling *respelling = arg;
	const Datum *stored = respelling->stored->row->tts_values;
	Conversion conversion = {
		respelling->rule, NULL,
		DirectFunctionCall2(jsonb_concat, stored[KEY_DATASET], stored[KEY_PARTITION])};
	ListCell *cell;

	/* Where the old type is gone, or has no cast, the new one reads the value as it is. */
	foreach(cell, respelling->retyped)
	{
		conversion.old = lfirst(cell);
		(void) attempt_unless_locked(convert, &conversion);
	}
	respelling->key =
		key_spell(respelling->rule, conversion.key, DatumGetInt32(stored[KEY_KIND]) == KEY_OF_RUN);
}

/*
 * Rewrite one stored key for the columns' new types.  A run's key that no longer fits is deleted,
 * since it can match no row.  An override's is an error, since the override may be all that keeps a
 * dataset.
 */
static void
respell_row(Respelling *respelling)
{
	const Datum *stored = respelling->stored->row->tts_values;
	KeyKind kind = DatumGetInt32(stored[KEY_KIND]);
	int64 id = DatumGetInt64(stored[KEY_ID]);
	ErrorData *error;
	char *dataset;

	/* A row policy's stored run is a partly purged row, whose key has other columns. */
	if (kind == KEY_OF_RUN && respelling->rule->partition == NIL)
		return;
	error = attempt_unless_locked(respell_one, respelling);

	if (error == NULL && key_replace(kind, id, &respelling->key))
		return;
	if (kind != KEY_OF_OVERRIDE)
	{
		key_delete(kind, id);
		return;
	}
	dataset = datum_to_text(stored[KEY_DATASET], JSONBOID);
	ereport(
		ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		errmsg("the override for %s no longer fits policy \"%s\"", dataset,
			   respelling->rule->policy->name),
		errdetail("%s", error != NULL ? error->message : "Another override now has the same key."),
		errhint("Run SELECT retention_remove_override(%s, %s); and set it again if it is needed.",
				quote_literal_cstr(respelling->rule->policy->name), quote_literal_cstr(dataset)));
}

/* Leave in "stored" only the keys that are spelt differently now.  Fails if one does not fit. */
static void
find_misspelt(void *arg)
{
	Respelling *respelling = arg;
	const Rule *rule = respelling->rule;
	Statement *statement = statement_create();
	List *values;
	char *record = key_record_sql("s.dataset_key || s.partition_key", rule->keys, &values);
	RoleSwitch role;

	policy_enter(rule->policy, &role);
	respelling->stored = statement_store(
		statement,
		psprintf("SELECT s.* FROM %s s, %s WHERE NOT s.dataset_key || s.partition_key <@ %s",
				 statement_source(statement, respelling->stored), record,
				 rule_sql_key_object(rule->keys, values)));
	role_leave(&role);
}

/* Rewrite the policy's stored keys to suit their columns.  Call this under a store_mark(). */
void
keys_respell(const Rule *rule, const List *old_fingerprint)
{
	Respelling respelling = {.rule = rule, .stored = keys_store(rule->policy->name)};
	MemoryContext scratch;
	MemoryContext caller;

	if (respelling.stored->count == 0 || rule->keys == NIL)
		return;
	respelling.retyped = find_retyped(rule, old_fingerprint);
	if (respelling.retyped == NIL)
		(void) attempt_unless_locked(find_misspelt, &respelling);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "retention keys", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (store_rewind(respelling.stored); store_next(respelling.stored);
		 MemoryContextReset(scratch))
		respell_row(&respelling);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
