/*
 * Keeping pg_partman's configuration in step with the tables that a pass removes.
 *
 * pg_partman lists each table that it partitions in part_config, by name, and does not notice a
 * DROP TABLE.  One row without its table makes run_maintenance() fail for the whole database.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "exec/partman.h"
#include "metadata/private.h"

/* pg_partman's table part_config; InvalidOid if that extension is not installed. */
static Oid
find_config(void)
{
	Oid extension = get_extension_oid("pg_partman", true);
	Rows *rows;

	if (!OidIsValid(extension))
		return InvalidOid;
	rows = catalog_query("SELECT c.oid FROM pg_extension e JOIN pg_class c ON c.oid = ANY "
						 "(e.extconfig) WHERE e.oid = $1 AND c.relname = 'part_config'",
						 "o", extension);
	return rows->count > 0 ? rows_oid(rows, 0, 0) : InvalidOid;
}

/*
 * The partitioned tables of the family, as literals of the names that pg_partman would store.
 * Those are not quoted, so a name with a dot of its own could stand for another table.
 */
static List *
config_names(Oid relid)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, relation_family(relid))
	{
		Oid member = lfirst_oid(cell);
		char *name;

		if (get_rel_relkind(member) != RELKIND_PARTITIONED_TABLE)
			continue;
		name =
			psprintf("%s.%s", get_namespace_name(get_rel_namespace(member)), get_rel_name(member));
		if (strchr(name, '.') == strrchr(name, '.'))
			names = lappend(names, quote_literal_cstr(name));
	}
	return names;
}

/*
 * Take the table and its descendants out of part_config, as pg_partman's own retention does.  The
 * caller has locked them, and drops or detaches the table in the same subtransaction.
 *
 * The table's owner may have no rights on part_config.  So, like a foreign key's action, the
 * statement runs as the owner of the table that it changes.
 */
void
partman_forget(Oid relid)
{
	Oid config = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? find_config() : InvalidOid;
	List *names = OidIsValid(config) ? config_names(relid) : NIL;
	RoleSwitch role;

	if (names == NIL)
		return;
	relation_lock(config, RowExclusiveLock);
	role_enter(&role, relation_owner(config), NULL, NULL);
	PushActiveSnapshot(GetTransactionSnapshot());
	(void) statement_run(NULL,
						 psprintf("DELETE FROM %s WHERE parent_table IN (%s)", sql_relation(config),
								  strings_join(names, ", ")),
						 NULL, NULL);
	PopActiveSnapshot();
	role_leave(&role);
}
