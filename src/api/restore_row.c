/*
 * What a restore writes: each row that it gives to _retention.dump goes to its private table.
 *
 * The extension's owner restores everything.  The database's owner restores only what is its own.
 * Other rows are left out with a warning, since an error would lose every hold with them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/dumped_tables.h"
#include "metadata/private.h"

typedef struct DumpedRow
{
	char *source;
	List *names;
	Datum fields;
	Oid caller;
	bool trusted;
} DumpedRow;

PG_FUNCTION_INFO_V1(retention_restore_row);
PG_FUNCTION_INFO_V1(retention_dump_on_alter);

static void
report_unknown(const char *what)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("the dump has %s, which extension \"retention\" does not restore", what),
			errhint("Restore it with the version of the extension that made it, or a later one."));
}

/*
 * The SQL for one field of the row.  Expressions run as the role that a row names, so in an
 * untrusted row the caller replaces any role whose privileges it lacks.
 */
static char *
field_sql(const DumpedRow *row, const char *name, int position)
{
	Oid relid = private_relation(row->source);
	AttrNumber number = get_attnum(relid, name);
	char *type;
	char *value;

	if (number <= 0)
		report_unknown(psprintf("the column %s.%s", row->source, name));
	type = format_type_be_qualified(get_atttype(relid, number));
	value = psprintf("$2[%d]::%s", position, type);
	if (!row->trusted && strcmp(type, "_retention.role_ref") == 0)
		value = psprintf("CASE WHEN NOT pg_has_role($1, %s, 'USAGE') THEN $1::%s ELSE %s END",
						 value, type, value);
	return psprintf("%s AS %s", value, quote_identifier(name));
}

static char *
insert_sql(const DumpedRow *row)
{
	const DumpedTable *table = dumped_table_find(row->source);
	List *columns = NIL;
	List *fields = NIL;
	ListCell *cell;

	if (table == NULL)
		report_unknown(psprintf("the table %s", row->source));
	foreach(cell, row->names)
	{
		columns = lappend(columns, pstrdup(quote_identifier(lfirst(cell))));
		fields = lappend(fields, field_sql(row, lfirst(cell), list_length(columns)));
	}
	return psprintf("INSERT INTO _retention.%s (%s) OVERRIDING SYSTEM VALUE "
					"SELECT * FROM (SELECT %s OFFSET 0) t WHERE %s",
					quote_identifier(row->source), strings_join(columns, ", "),
					strings_join(fields, ", "),
					row->trusted ? "true" : dumped_table_restore_condition(table));
}

/*
 * The SQL that restores a sequence.  It never goes back, since the database may have issued numbers
 * of its own.
 */
static char *
advance_sql(Oid sequence)
{
	return psprintf("SELECT setval(%u, greatest($2[1]::bigint, pg_sequence_last_value(%u), 1))",
					sequence, sequence);
}

/* The statement that stores the row.  The last one is kept, since a table's rows come together. */
static SPIPlanPtr
prepare(const DumpedRow *row)
{
	static char *kept_for = NULL;
	static SPIPlanPtr kept = NULL;
	Oid relid = private_relation(row->source);
	char *key = psprintf("%u %d %s", relid, row->trusted, strings_join(row->names, ","));
	SPIPlanPtr plan;

	if (kept != NULL && strcmp(key, kept_for) == 0)
		return kept;
	plan = SPI_prepare_cursor(get_rel_relkind(relid) == RELKIND_SEQUENCE ? advance_sql(relid)
																		 : insert_sql(row),
							  2, (Oid[]){OIDOID, TEXTARRAYOID}, CURSOR_OPT_GENERIC_PLAN);
	key = MemoryContextStrdup(TopMemoryContext, key);
	SPI_keepplan(plan);
	if (kept != NULL)
	{
		SPI_freeplan(kept);
		pfree(kept_for);
	}
	kept_for = key;
	kept = plan;
	return plan;
}

/* Write the row to its private table, as "owner".  False if it is left out. */
static bool
store(const DumpedRow *row, Oid owner)
{
	RoleSwitch role;
	bool stored;

	role_enter(&role, owner, NULL, NULL);
	SPI_connect();
	/* The tables are empty when the statement is planned, and grow while it is kept. */
	if (!row->trusted)
		settings_set("enable_seqscan", "off");
	SPI_execute_plan(prepare(row), (Datum[]){ObjectIdGetDatum(row->caller), row->fields}, NULL,
					 false, 0);
	stored = SPI_processed > 0;
	SPI_finish();
	role_leave(&role);
	return stored;
}

static DumpedRow
read_row(const TriggerData *trigger)
{
	Datum values[3];
	bool nulls[3];

	heap_deform_tuple(trigger->tg_trigtuple, trigger->tg_relation->rd_att, values, nulls);
	if (nulls[0] || nulls[1] || nulls[2] || array_contains_nulls(DatumGetArrayTypeP(values[1])))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a row of _retention.dump is incomplete"),
				errhint("Only the restore of a dump should write this table."));
	return (DumpedRow){TextDatumGetCString(values[0]), text_array_list(values[1]), values[2],
					   GetUserId(), relation_is_callers(trigger->tg_relation->rd_id)};
}

/* Warn that a row was left out, once for each table in a statement. */
static void
warn_left_out(FmgrInfo *call, const DumpedRow *row)
{
	if (call->fn_extra != NULL && strcmp(call->fn_extra, row->source) == 0)
		return;
	call->fn_extra = MemoryContextStrdup(call->fn_mcxt, row->source);
	ereport(WARNING, errmsg("some rows of _retention.%s are not restored", row->source),
			errdetail("They are for tables that are missing, or that role \"%s\" does not own.",
					  GetUserNameFromId(row->caller, false)),
			errhint("To keep them, restore the dump as a superuser."));
}

/* The row trigger of _retention.dump. */
Datum
retention_restore_row(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	Oid dump = private_relation("dump");
	DumpedRow row;

	if (!CALLED_AS_TRIGGER(fcinfo) || trigger->tg_relation->rd_id != dump ||
		!(relation_is_callers(dump) || has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to restore the data of extension \"retention\""),
				errhint("Restore the dump as the database's owner, or as a superuser."));
	row = read_row(trigger);
	if (!store(&row, relation_owner(dump)))
		warn_left_out(fcinfo->flinfo, &row);
	return PointerGetDatum(NULL);
}

/* Enable the restore's trigger again, after pg_restore --disable-triggers has disabled it. */
static void
keep_trigger_enabled(Node *statement)
{
	Oid dump = private_relation("dump");

	if (IsA(statement, AlterTableStmt) &&
		RangeVarGetRelid(((AlterTableStmt *) statement)->relation, NoLock, true) == dump &&
		catalog_query("SELECT FROM pg_trigger WHERE tgrelid = $1 AND tgname = 'restore_row' AND "
					  "tgenabled <> 'A'",
					  "o", dump)
				->count > 0)
		catalog_query("ALTER TABLE _retention.dump ENABLE ALWAYS TRIGGER restore_row", "");
}

Datum
retention_dump_on_alter(PG_FUNCTION_ARGS)
{
	if (CALLED_AS_EVENT_TRIGGER(fcinfo) && extension_fits_library())
		keep_trigger_enabled(((EventTriggerData *) fcinfo->context)->parsetree);
	PG_RETURN_VOID();
}
