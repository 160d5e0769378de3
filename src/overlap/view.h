/*
 * Overlap views: how they are stored, and the SQL that they are made of.
 */
#ifndef RETENTION_VIEW_H
#define RETENTION_VIEW_H

#include "nodes/primnodes.h"

#include "overlap/member.h"

/* A route names a source by its position, from 1.  A member without one is the first source's. */
#define ROUTE_HIDDEN 0
#define ROUTE_FIRST 1

typedef struct Overlap
{
	char *id;
	Oid view;
	List *sources; /* of Routing, best first */
} Overlap;

extern Overlap *overlap_find(Oid view);
extern Overlap *overlap_require(Oid view);
extern List *overlaps_reading(Oid source, const char *column);
extern List *overlap_columns_of(Oid source);
extern List *overlap_source_oids(const Overlap *overlap);

extern List *overlap_check_sources(const List *relids, const char *member_column);
extern Overlap *overlap_create(Oid schema, const char *name, List *sources);

#endif
