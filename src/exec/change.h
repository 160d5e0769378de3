/*
 * The one statement that purges, archives or moves a batch's rows.
 */
#ifndef RETENTION_CHANGE_H
#define RETENTION_CHANGE_H

#include "exec/row_set.h"
#include "plan/related_rows.h"

extern int64 change_by(Statement *statement, Table *table, char *sql);
extern int64 change_rows(const Rule *rule, RowSet *picks, const RelatedRows *reach);
extern int64 change_rows_in_turn(const Rule *rule, RowSet *picks, const RelatedRows *reach);
extern void change_check_arrival(const Rule *rule, const RowSet *picks, const RelatedRows *reach);
extern bool change_needs_turns(const Rule *rule, const ErrorData *error);

#endif
