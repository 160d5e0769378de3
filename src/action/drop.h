/*
 * The pass of a table TTL.
 */
#ifndef RETENTION_DROP_H
#define RETENTION_DROP_H

#include "action/work.h"

extern const Engine ttl_engine;

#endif
