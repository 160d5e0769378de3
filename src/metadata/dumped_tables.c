/*
 * Which private tables a dump carries, and whose each row is.
 *
 * A new table needs one line in "tables", and a new column or sequence needs nothing.  Never give a
 * private table to pg_extension_config_dump(): only a superuser could then dump the database.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "metadata/dumped_tables.h"
#include "metadata/private.h"

#define OWNS(relid)                                                                                \
	"EXISTS (SELECT FROM pg_class c WHERE c.oid = " relid                                          \
	" AND pg_has_role($1, c.relowner, 'USAGE'))"
#define OWNS_PARENT(parent, join)                                                                  \
	"EXISTS (SELECT FROM _retention." parent " p WHERE " join " AND " OWNS("p.relation") ")"
#define OWNS_POLICY OWNS_PARENT("policy", "p.name = t.policy")
#define OWNS_OVERLAP OWNS_PARENT("overlap", "p.id = t.overlap")

#define NO_OTHERS_POLICY                                                                           \
	"(" OWNS_POLICY " OR NOT EXISTS (SELECT FROM _retention.policy p WHERE p.name = t.policy))"

/* As in the views retention_passes and retention_audit. */
#define OWNS_HISTORY(time)                                                                         \
	"(pg_has_role($1, t.owner, 'USAGE') OR " OWNS_PARENT(                                          \
		"policy", "p.name = t.policy AND p.created_at <= " time) ")"

/* The pass number has been issued already, and no other role's pass has it. */
#define FREE_PASS_ID(number)                                                                       \
	number " <= (SELECT last_value FROM _retention.pass_id) AND NOT EXISTS (SELECT FROM "          \
		   "_retention.pass s WHERE s.id = " number " AND NOT pg_has_role($1, s.owner, 'USAGE'))"

#define NAMES_NO_OTHERS_TABLE                                                                      \
	"NOT EXISTS (SELECT FROM parse_ident(t.relation, false) i (part), pg_class c "                 \
	"JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = part[1]::name AND "           \
	"c.relname = part[2]::name AND NOT pg_has_role($1, c.relowner, 'USAGE'))"

#define SCHEMA_WHERE(condition)                                                                    \
	"EXISTS (SELECT FROM pg_namespace n WHERE n.nspname = t.schema AND " condition ")"

/* In the order of a restore: a table comes after those that its conditions read. */
static const DumpedTable tables[] = {
	{.name = "policy"},
	{.name = "sound_policy", .current = "_retention.policy_is_sound(t.policy)"},
	{.name = "related", .own = OWNS_POLICY},
	{.name = "override"},
	{.name = "run"},
	{.name = "ingest"},
	{.name = "clock", .own = OWNS_POLICY},
	{.name = "hold"},
	{.name = "sound_hold", .current = "_retention.hold_is_sound(t.hold_id)"},
	{.name = "schema_ttl",
	 .own = SCHEMA_WHERE("pg_has_role($1, n.nspowner, 'USAGE')"),
	 .current = SCHEMA_WHERE("true")},
	{.name = "creation"},
	{.name = "overlap"},
	{.name = "overlap_source", .own = OWNS_OVERLAP},
	{.name = "route", .own = OWNS_OVERLAP},
	{.name = "received_mask"},
	{.name = "query_node"},
	{.name = "mask"},
	{.name = "pass", .own = OWNS_HISTORY("t.started_at"), .restorable = FREE_PASS_ID("t.id")},
	{.name = "audit",
	 .own = OWNS_HISTORY("t.at"),
	 .restorable = FREE_PASS_ID("t.pass_id") " AND " NAMES_NO_OTHERS_TABLE},
	{.name = "undo",
	 .own = OWNS("t.relation") " AND " OWNS("t.policy_relation"),
	 .current = "t.policy_relation::oid IN (SELECT oid FROM pg_class)",
	 .restorable = FREE_PASS_ID("t.pass_id")},
};

/*
 * The listed tables that exist.  A database whose extension is not yet updated lacks some, and must
 * be dumped too.
 */
List *
dumped_tables(void)
{
	List *found = NIL;

	for (size_t i = 0; i < lengthof(tables); i++)
	{
		if (OidIsValid(private_relation(tables[i].name)))
			found = lappend(found, unconstify(DumpedTable *, &tables[i]));
	}
	return found;
}

/* NULL if no dump has such a table. */
const DumpedTable *
dumped_table_find(const char *name)
{
	ListCell *cell;

	foreach(cell, dumped_tables())
	{
		if (strcmp(((DumpedTable *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static Oid
column_type(const DumpedTable *table, const char *column)
{
	Oid relid = private_relation(table->name);

	return get_atttype(relid, get_attnum(relid, column));
}

static bool
refers_to_table(const DumpedTable *table)
{
	Oid type = column_type(table, "relation");

	return OidIsValid(type) && strcmp(format_type_be_qualified(type), "_retention.table_ref") == 0;
}

/* A row belongs to the owner of its "relation", or else of its "policy" or its "hold_id". */
static const char *
own_condition(const DumpedTable *table)
{
	if (table->own != NULL)
		return table->own;
	if (refers_to_table(table))
		return OWNS("t.relation");
	if (OidIsValid(column_type(table, "policy")))
		return OWNS_POLICY;
	if (OidIsValid(column_type(table, "hold_id")))
		return OWNS_PARENT("hold", "p.id = t.hold_id");
	elog(ERROR, "nothing says whose the rows of _retention.%s are", table->name);
}

/*
 * The condition for the rows to dump: the role's own, or with "whole" everyone's.  Rows left behind
 * by a table that was dropped unnoticed are never dumped.
 */
char *
dumped_table_dump_condition(const DumpedTable *table, bool whole)
{
	return psprintf("CASE WHEN %s THEN %s END%s", whole ? "true" : own_condition(table),
					sql_or_else(table->current, "true"),
					refers_to_table(table) ? " AND t.relation::oid IN (SELECT oid FROM pg_class)"
										   : "");
}

/*
 * The condition for the rows that a role may restore if it may not write the private tables.  The
 * row must be its own, and bear on no table or policy of another role.  A missing table counts as
 * another's, since anyone might create it.
 */
char *
dumped_table_restore_condition(const DumpedTable *table)
{
	List *conditions = list_make1(pstrdup(own_condition(table)));

	if (refers_to_table(table))
		conditions = lappend(conditions, OWNS("t.relation"));
	if (OidIsValid(column_type(table, "policy")))
		conditions = lappend(conditions, NO_OTHERS_POLICY);
	if (table->restorable != NULL)
		conditions = lappend(conditions, pstrdup(table->restorable));
	return strings_join(conditions, " AND ");
}
