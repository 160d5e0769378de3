/*
 * Giving a whole leaf to the sinks, before it is removed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/snapmgr.h"

#include "base/sqltext.h"
#include "base/statement.h"
#include "exec/leaf_sinks.h"

/* Might feeding them write to the policy's own table? */
bool
leaf_sinks_may_write(const Rule *rule)
{
	return rule->graph->side_effects && sinks_of(rule, graph_root(rule->graph)) != NIL;
}

static int64
versions_checksum(const Rule *rule, const char *leaf)
{
	if (!leaf_sinks_may_write(rule))
		return 0;
	return statement_int(NULL, psprintf("SELECT sum(hashtid(ctid)) + count(*) FROM %s", leaf));
}

/*
 * Give the leaf's rows to the sinks.  The caller has locked it against writers.  False if a sink
 * has written to it: those rows would go unseen, so the caller must undo this and take the rows one
 * by one.
 */
bool
leaf_sinks_feed(const Rule *rule, const char *leaf, int64 rows)
{
	const Table *root = graph_root(rule->graph);
	int64 before;
	bool untouched;
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	before = versions_checksum(rule, leaf);
	foreach(cell, sinks_of(rule, root))
	{
		const Sink *sink = lfirst(cell);

		if (sink->consume_leaf != NULL)
			sink->consume_leaf(rule, DatumGetObjectId(datum_from_text(leaf, REGCLASSOID)));
		else
			sink->consume(rule, root, statement_create(), leaf, rows);
	}
	untouched = versions_checksum(rule, leaf) == before;
	PopActiveSnapshot();
	return untouched;
}
