/*
 * The actions that only destroy: a purge or an erasure of rows, and a TTL's drop of tables.
 */
#include "postgres.h"

#include "action/purge.h"

char *
purge_sql(const Rule *rule, const Table *table, const RowsSql *rows)
{
	return psprintf("DELETE FROM %s t WHERE %s", rows->table, rows->condition);
}

const Action purge_action = {
	.name = "purge",
	.verb = "purges",
	.paths = PATH_SWEEP | PATH_BATCH | PATH_LEAF | PATH_SHARD,
	.change_sql = purge_sql,
};

const Action erase_action = {
	.name = "erase",
	.verb = "erases",
	.paths = PATH_BATCH,
	.change_sql = purge_sql,
};

const Action drop_action = {
	.name = "drop",
	.verb = "drops",
	.paths = PATH_TABLE,
};
