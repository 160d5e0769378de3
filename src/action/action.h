/*
 * What happens to the rows that are due.  Each action and each sink is a file of this folder.
 */
#ifndef RETENTION_ACTION_H
#define RETENTION_ACTION_H

#include "nodes/pg_list.h"

struct Change;
struct Column;
struct Graph;
struct Policy;
struct Rule;
struct Statement;
struct Table;

/* The ways in which a pass reaches rows.  exec/path.c picks among them. */
typedef enum ExecPath
{
	PATH_SWEEP = 0x01, /* ranges of an index or of blocks, without a plan */
	PATH_BATCH = 0x02, /* the row versions that a plan names */
	PATH_LEAF = 0x04,  /* whole native partitions */
	PATH_TABLE = 0x08, /* the tables of a TTL */
	PATH_SHARD = 0x10  /* rows of foreign tables, named by their values */
} ExecPath;

/* The parts of a statement over some rows "t" of one table. */
typedef struct RowsSql
{
	const char *table;
	const char *condition;
	const char *tag;		/* the batch item that the row belongs to, an integer */
	const char *new_values; /* the table's set of RelatedRows, where rows are updated */
} RowsSql;

/* A callback is NULL where the action has nothing to add. */
typedef struct Action
{
	const char *name; /* as it is stored and shown */
	const char *verb; /* for a policy's description */
	int paths;		  /* those that can carry it out */
	bool updates;	  /* rows stay in their table, with new values */
	bool copies;	  /* rows live on elsewhere, so none may be lost to a cascade */

	/* Do these options ask for it? */
	bool (*is_chosen)(const struct Policy *policy);
	/* Check and resolve its options: before the related tables are known, and after. */
	void (*bind)(struct Rule *rule);
	void (*bind_graph)(struct Rule *rule, struct Graph *graph);
	/* Refuse a pass, where the policy may be stored but not yet applied. */
	void (*check_pass)(const struct Rule *rule);
	/* The statement that changes these rows, without RETURNING. */
	char *(*change_sql)(const struct Rule *rule, const struct Table *table, const RowsSql *rows);
	/* What follows the table in a policy's description. */
	char *(*describe)(const struct Policy *policy);
} Action;

/* Reads the rows that a batch deletes, in its transaction. */
typedef struct Sink
{
	const char *name; /* the option that asks for it */
	int paths;		  /* those that can feed it */
	bool runs_last;	  /* after the keys and AFTER triggers, rather than before them */

	/* Does it want this table's rows? */
	bool (*reads)(const struct Rule *rule, const struct Table *table);
	/* Does it want this column?  NULL if it wants all. */
	bool (*reads_column)(const struct Table *table, const struct Column *column);
	/* "rows" is a subquery or a leaf with those columns.  It can be read through "statement". */
	void (*consume)(const struct Rule *rule, const struct Table *table, struct Statement *statement,
					const char *rows, int64 count);
	/* Instead of that: all of a batch at once, before any key sets a column. */
	void (*consume_change)(const struct Change *change);
	void (*consume_leaf)(const struct Rule *rule, Oid leaf);
	/*
	 * A short cut, where it alone reads a table that has no links: run the DELETE "sql", take the
	 * rows that it returns, and count them.  False, with nothing done, if it cannot.
	 */
	bool (*consume_returned)(const struct Rule *rule, struct Statement *statement, const char *sql,
							 int64 *count);
} Sink;

extern const Action purge_action;
extern const Action archive_action;
extern const Action move_action;
extern const Action drop_action;
extern const Action erase_action; /* no policy has it: see src/erase */

extern const Sink move_sink;
extern const Sink undo_sink;

extern const Action *action_by_name(const char *name);
extern const Action *action_of_options(const struct Policy *policy);
extern void on_purge_bind(struct Rule *rule, struct Graph *graph);
extern List *sinks_of(const struct Rule *rule, const struct Table *table);
extern bool sinks_read_column(const List *readers, const struct Table *table,
							  const struct Column *column);
extern const Sink *sinks_obstacle(const struct Rule *rule, ExecPath path);

#endif
