/*
 * Running generated SQL over users' tables, as the current role.
 */
#ifndef RETENTION_STATEMENT_H
#define RETENTION_STATEMENT_H

#include "executor/execdesc.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "base/store.h"

/* How the planner may read tables. */
typedef enum Access
{
	ACCESS_ANY,
	ACCESS_TID,	 /* by ctid, wherever a condition allows it */
	ACCESS_INDEX /* by plain index scans, wherever a condition allows it */
} Access;

typedef struct Statement
{
	Access access;
	bool generic;						   /* plan without the parameters' values */
	void (*check_plan)(PlannedStmt *plan); /* may raise an error before anything runs */

	/* Called just before the statement runs, but not for those that rules add. */
	void (*started)(EState *executor, void *arg);
	void *started_arg;

	bool defers_triggers; /* its AFTER triggers wait for the caller's AfterTriggerEndQuery() */
	Snapshot snapshot;	  /* if set, it reads under exactly this one */
	List *parameters;	  /* of Const */
	List *sources;		  /* of Store */
	QueryEnvironment *environment;
	const char *with; /* a WITH query to put before those of a user's statement */
} Statement;

/*
 * Gets each result row, with all columns extracted.  It must leave the settings as they are.  It
 * may run SQL only for the rows of RETURNING, since a query may be running in parallel.
 */
typedef void (*RowCallback)(TupleTableSlot *row, void *arg);

extern Statement *statement_create(void);
extern char *statement_bind(Statement *statement, Oid type, Datum value);
extern char *statement_source(Statement *statement, Store *store);

/* "statement" may be NULL where the SQL has no parameters or sources. */
extern uint64 statement_run(Statement *statement, const char *sql, RowCallback callback, void *arg);
extern Store *statement_store(Statement *statement, const char *sql);
extern Rows *statement_rows(Statement *statement, const char *sql);
extern int64 statement_int(Statement *statement, const char *sql);
extern PlannedStmt *statement_plan(Statement *statement, const char *sql);

extern void statement_check(const char *sql, bool generated);
extern void statement_check_user(const char *with, const char *sql);
extern void statement_run_user(Statement *statement, const char *with, const char *sql);
extern Store *statement_store_user_query(const char *sql);
extern void statement_utility(const char *sql);
extern void statement_push_snapshot(void);
extern bool statement_is_generated(const QueryDesc *query);

#endif
