/*
 * The statements that change a batch's rows, and all that must follow them.
 */
#ifndef RETENTION_CHANGE_H
#define RETENTION_CHANGE_H

#include "base/statement.h"
#include "exec/ledger.h"

/*
 * The columns of a store of removed rows.  Table.columns follow as c1, ..., and those that sinks
 * read as v1, ..., by their place in the table.
 */
enum
{
	REMOVED_UNIT,
	REMOVED_HEAP,
	REMOVED_OWN /* it counts as the policy's or as related, and not as cascaded */
};

typedef struct Change
{
	const Rule *rule;
	int units;		  /* that are counted apart; with 1, all rows count for the first */
	Store **removed;  /* by Table.number, where a key or a sink reads them */
	Store **fresh;	  /* the same, for those whose cascades have not been followed */
	int64 **counts;	  /* by 2 * Table.number, plus 1 for cascaded rows; then by unit */
	int64 own_rows;	  /* of the policy's table and the related ones */
	int64 total_rows; /* with the cascaded ones */
} Change;

extern bool change_lists_rows_first(const Graph *graph);
extern Change *change_begin(const Rule *rule, int units);
extern void change_list_rows(Change *change, const Table *table, Statement *statement,
							 const RowsSql *rows);
extern int64 change_rows(Change *change, const Table *table, Statement *statement,
						 const RowsSql *rows);
extern void change_count(Change *change, const Table *table, int unit, bool own, int64 rows);
extern void change_fire_triggers(void);
extern void change_finish(Change *change);
extern int64 change_counted(const Change *change, const Table *table, int unit, bool own);
extern void change_record(const Change *change, Ledger *ledger, int unit, const LedgerEntry *root);

#endif
