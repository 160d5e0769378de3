/*
 * Reading the jsonb keys of stored runs and overrides back into their columns' types.
 */
#ifndef RETENTION_KEY_RECORD_H
#define RETENTION_KEY_RECORD_H

#include "base/statement.h"
#include "plan/rule.h"

extern char *key_record_sql(const char *object, const List *columns, List **values);
extern Store *key_query(const Rule *rule, const char *what, Statement *statement, const char *sql);

#endif
