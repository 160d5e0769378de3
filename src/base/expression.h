/*
 * SQL that users write in options: conditions, values, SET lists and queries.
 */
#ifndef RETENTION_EXPRESSION_H
#define RETENTION_EXPRESSION_H

#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"

#include "base/column.h"

#define MAX_EXPRESSION_BYTES 65536

/* Stands for the fingerprint of an expression that was broken when it was dumped or resumed. */
#define FINGERPRINT_UNFIT "*"

/* Where an expression is read. */
typedef struct Scope
{
	Oid relid;
	const char *old_name; /* the table's name when the expression was written, or NULL */
	const char *option;	  /* names the expression in errors */
	TimestampTz as_of;
} Scope;

typedef struct Expression
{
	char *sql;	/* fully qualified and bracketed; the table is "t" */
	Node *node; /* NULL if it was made from a column */
	Oid type;
	Oid collation;
	Column *column;				/* set if it is just one column */
	List *columns;				/* the table's columns that it reads */
	List *relations;			/* the OIDs of the tables that its subqueries read */
	List *functions;			/* the OIDs of the users' functions that it calls */
	bool whole_row;				/* it reads the whole row, or a system column */
	bool immutable;				/* the same row always gives the same value */
	bool reads_clock;			/* it has a constant such as 'today' */
	bool reads_other_rows;		/* its value may depend on other rows, or on chance */
	bool users_code;			/* it may run functions that are not the server's own */
	char *fingerprint;			/* what its names resolved to */
	const char *ambiguous_date; /* a constant whose meaning depends on DateStyle, or NULL */
} Expression;

typedef struct Assignment
{
	Column *column;
	Expression *value; /* of the column's type */
} Assignment;

extern Expression *expression_of_column(Column *column, Oid relid);
extern Expression *expression_value(const Scope *scope, const char *text);
extern Expression *expression_condition(const Scope *scope, const char *text);
extern List *expression_assignments(const Scope *scope, const char *text);
extern char *expression_respell(const Scope *scope, const char *text, bool is_set_list);
extern Query *expression_check_query(const char *option, const char *text);
extern Expression *expression_statement(const Scope *scope, const char *text, const char *rows);
extern char *expression_deparse(Node *node, Oid relid, bool aliased);
extern bool expression_reads_only(const Expression *expression, const List *columns);
extern bool expression_reads(const Expression *expression, const Column *column);
extern bool expression_may_fail(const Expression *expression);

extern char *fingerprint_of(Node *node, Oid relid, const char *text);
extern bool fingerprint_matches(const char *stored, const char *current);
extern char *fingerprint_of_column(const Column *column, Oid relid);
extern List *fingerprints_tables(const List *fingerprints);
extern Oid fingerprints_column_type(const List *fingerprints, const Column *column, Oid relid);

extern void expression_check_date_order(const char *ambiguous_date);
extern TimestampTz as_of_exchange(TimestampTz as_of);

#endif
