/*
 * Listing only the rows that keep_last and expire_after together need.
 */
#ifndef RETENTION_LISTING_SUBSET_H
#define RETENTION_LISTING_SUBSET_H

#include "base/statement.h"
#include "plan/rule.h"

extern char *listing_subset_sql(const Rule *rule, Statement *statement);

#endif
