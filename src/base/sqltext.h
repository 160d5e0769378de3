/*
 * Building SQL text.
 */
#ifndef RETENTION_SQLTEXT_H
#define RETENTION_SQLTEXT_H

#include "nodes/pg_list.h"

extern char *strings_join(const List *strings, const char *separator);
extern bool strings_contain(const List *strings, const char *string);
extern char *string_trim(const char *string);
extern char *string_with_plain_blanks(const char *string);
extern char *string_as_identifier(const char *typed);
extern char *string_as_json(const char *string);
extern char *datum_to_text(Datum value, Oid type);
extern Datum datum_from_text(const char *text, Oid type);
extern char *count_text(int64 count, const char *one, const char *many);

extern char *sql_and(const char *left, const char *right);
extern char *sql_or(const char *left, const char *right);
extern const char *sql_or_else(const char *sql, const char *otherwise);
extern char *sql_where(const char *condition);
extern char *sql_relation(Oid relid);
extern char *sql_relation_or_none(Oid relid);
extern char *sql_type(Oid type, int32 typmod);
extern char *sql_collate(const char *value, Oid collation);
extern char *sql_literal(Datum value, Oid type);
extern char *sql_time(int64 time);
extern char *sql_oid_in(const char *value, const List *oids);
extern char *sql_operator(const char *left, Oid left_type, Oid operator, const char * right,
						  Oid right_type);

#endif
