/*
 * Policies that only label a relation which no pass could change.
 */
#ifndef RETENTION_LABEL_H
#define RETENTION_LABEL_H

#include "metadata/policy.h"

extern void label_require_relation(Oid relid);
extern bool label_check(const Policy *policy);

#endif
