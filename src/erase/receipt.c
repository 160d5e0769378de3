/*
 * What an erasure tells its caller, and the audit.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "erase/erasure.h"

#define MAX_CAUSES 10

const char *const fate_names[] = {
	[FATE_ERASE] = "erase", [FATE_ANONYMISE] = "anonymise", [FATE_KEEP] = "keep"};

Fate
receipt_fate(const Erasure *erasure, const Found *row)
{
	if (row->cause == NULL)
		return FATE_ERASE;
	if (erasure->assignments != NIL && row->place->table->number == 0 && !row->held &&
		row->key.use == ROW_DELETED)
		return FATE_ANONYMISE;
	return FATE_KEEP;
}

static ReceiptLine *
line_for(Erasure *erasure, Oid relid, Fate fate, const char *cause)
{
	MemoryContext caller = MemoryContextSwitchTo(erasure->work->context);
	ReceiptLine *line = NULL;
	ListCell *cell;

	foreach(cell, erasure->receipt)
	{
		if (((ReceiptLine *) lfirst(cell))->relid == relid &&
			((ReceiptLine *) lfirst(cell))->fate == fate)
			line = lfirst(cell);
	}
	if (line == NULL)
	{
		line = palloc(sizeof(ReceiptLine));
		*line = (ReceiptLine){.relid = relid, .fate = fate};
		erasure->receipt = lappend(erasure->receipt, line);
	}
	if (cause != NULL && list_length(line->causes) <= MAX_CAUSES &&
		!strings_contain(line->causes, cause))
		line->causes = lappend(
			line->causes, pstrdup(list_length(line->causes) < MAX_CAUSES ? cause : "and more"));
	MemoryContextSwitchTo(caller);
	return line;
}

/* Count rows of the undo store. */
void
receipt_add(Erasure *erasure, Oid relid, Fate fate, int64 stored, const char *cause)
{
	ReceiptLine *line = line_for(erasure, relid, fate, cause);

	line->rows += stored;
	line->stored += stored;
}

/* All but the rows that leave the undo store, which counts them itself. */
void
receipt_count_found(Erasure *erasure)
{
	HASH_SEQ_STATUS scan;
	const Found *row;

	hash_seq_init(&scan, erasure->found);
	while ((row = hash_seq_search(&scan)) != NULL)
	{
		Fate fate = receipt_fate(erasure, row);
		char *cause = row->link != NULL ? psprintf("%s, through %s", row->cause, row->link) : NULL;

		if (row->key.use == ROW_DELETED)
			line_for(erasure, row->place->relid, fate, sql_or_else(cause, row->cause))->rows++;
		else if (row->key.use == ROW_STORED && fate == FATE_KEEP)
			receipt_add(erasure, row->place->relid, fate, 1, sql_or_else(cause, row->cause));
		if (cause != NULL)
			pfree(cause);
	}
}

static void
audit_line(const Erasure *erasure, const ReceiptLine *line, const char *request)
{
	ledger_record(erasure->work->ledger, &(LedgerEntry){.path = PATH_BATCH,
														.table = graph_root(erasure->rule->graph),
														.relation = sql_relation(line->relid),
														.rows = line->rows,
														.unit = line->fate,
														.action = fate_names[line->fate],
														.request = request});
}

/* A request that has removed nothing is on record too. */
void
receipt_audit(const Erasure *erasure, const char *request)
{
	bool erased = false;
	ListCell *cell;

	foreach(cell, erasure->receipt)
	{
		const ReceiptLine *line = lfirst(cell);

		if (line->fate != FATE_KEEP)
			audit_line(erasure, line, request);
		erased |= line->fate == FATE_ERASE;
	}
	if (!erased)
		audit_line(erasure, &(ReceiptLine){.relid = erasure->rule->relid, .fate = FATE_ERASE},
				   request);
}
