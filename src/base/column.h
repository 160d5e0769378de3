/*
 * Columns, and the lists in which users name them.
 */
#ifndef RETENTION_COLUMN_H
#define RETENTION_COLUMN_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

#define MAX_KEY_COLUMNS 32

typedef struct Column
{
	char *name;
	const char *quoted;
	AttrNumber number;
	Oid type;
	int32 typmod;
	Oid collation;
	bool rejects_null; /* no row can be given a NULL */
	bool not_null;	   /* nor does any existing row have one */
	bool generated;
	bool always_identity;
	const char *computed; /* the expression over "t" that it stands for; "number" is then 0 */
} Column;

extern Column *column_by_number(Oid relid, AttrNumber number);
extern Column *column_by_name(Oid relid, const char *name);
extern Column *column_find(Oid relid, const char *typed);
extern Column *column_choose(const List *resembling, const char *typed, const char *option);
extern Column *column_require(Oid relid, const char *typed, const char *option);
extern char *column_spelling(const char *name);
extern Oid column_equality(const Column *column);
extern Oid column_less_than(const Column *column);
extern bool column_follows(Oid relid, const Column *column, const List *columns);
extern char *column_sql(const char *alias, const Column *column);
extern char *column_cast_sql(const Column *column, const char *value);
extern char *column_equals_sql(const Column *column, const char *left, const char *right);
extern char *column_has_sql(const Column *column, const char *value);

extern List *columns_of(Oid relid);
extern List *columns_resembling(Oid relid, const char *typed);
extern List *columns_primary_key(Oid relid);
extern List *columns_parse(Oid relid, const char *typed, const char *option);
extern List *columns_sql(const char *alias, const List *columns);
extern int columns_position(const List *columns, const char *name);
extern bool columns_have_one_spelling(const List *columns);
extern char *columns_spelling(const List *columns);

extern List *list_split(const char *typed, char separator, const char *option);

#endif
