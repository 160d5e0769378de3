/*
 * Setting table TTLs.
 */
#ifndef RETENTION_API_TTL_H
#define RETENTION_API_TTL_H

#include "metadata/policy.h"

extern Policy *ttl_set(Oid relid, Interval *ttl, bool keep_parent, bool from_schema);

#endif
