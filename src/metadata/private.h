/*
 * Running fixed SQL on the private tables, as the extension's owner.
 */
#ifndef RETENTION_PRIVATE_H
#define RETENTION_PRIVATE_H

#include "datatype/timestamp.h"

#include "base/store.h"

/* A timestamptz that is NULL in SQL. */
#define NO_TIME DT_NOBEGIN

/*
 * "types" has a letter for each parameter:
 *
 *	t  text, from char * (NULL is NULL)		i  bigint, from int64
 *	n  integer, from int					b  boolean
 *	o  oid (InvalidOid is NULL)				z  timestamptz (NO_TIME is NULL)
 *	p  interval, from Interval * (or NULL)	T  text[], from a List of char * (or NULL elements)
 *	O  oid[], from a List of Oid			B  bytea, from bytea *
 *
 * The SQL must be a constant of this extension, and must never call users' code.
 */
extern Rows *catalog_query(const char *sql, const char *types, ...);
extern Store *catalog_store(const char *sql, const char *types, ...);
extern Rows *catalog_query_source(Store *source, const char *sql, const char *types, ...);
extern Rows *catalog_query_values(const char *sql, int count, Oid *types, NullableDatum *values);

extern bool catalog_read_latest(bool latest);
extern Oid private_relation(const char *name);

/* generation.c */
extern void catalog_announce_change(void);
extern uint64 catalog_generation(void);

#endif
