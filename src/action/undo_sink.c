/*
 * The sink that keeps a purge's rows for retention_restore().
 */
#include "postgres.h"

#include "undo/undo.h"

static bool
reads(const Rule *rule, const Table *table)
{
	return policy_has(rule->policy, OPT_UNDO_FOR) && !table->terminal;
}

const Sink undo_sink = {
	.name = "undo_for",
	.paths = PATH_SWEEP | PATH_BATCH | PATH_LEAF,
	.reads = reads,
	.consume_change = undo_keep_change,
	.consume_leaf = undo_keep_leaf,
};
