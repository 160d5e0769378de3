/*
 * The pass of a table TTL.
 */
#ifndef RETENTION_TABLE_TTL_H
#define RETENTION_TABLE_TTL_H

#include "exec/work.h"

extern const Engine ttl_engine;

#endif
