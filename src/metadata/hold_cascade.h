/*
 * The tables that holds with "cascade" reach.
 */
#ifndef RETENTION_HOLD_CASCADE_H
#define RETENTION_HOLD_CASCADE_H

#include "metadata/hold.h"

/* A foreign key or a declared related table, by which rows of "child" lead to those of "parent". */
typedef struct CascadeStep
{
	Oid parent; /* the origin, or the child of another step */
	Oid source; /* the parent, or the part of it that the key points to */
	Oid child;
	List *parent_columns; /* names */
	List *child_columns;
	List *operators; /* OIDs of "parent = child"; NIL for a related table */
	Oid key;		 /* InvalidOid for a related table */
	bool orphans;	 /* changing a parent's columns could leave its children behind */

	/* For a related table. */
	char *policy;
	char *only_where;
	char *table_name;
	char *parent_name;
	List *expressions; /* as in Related */
	List *parent_expressions;
	char *search_path;
	char *time_zone;
	Oid owner;
} CascadeStep;

typedef struct Cascade
{
	Oid origin;
	List *holds; /* of Hold: those on the origin that cascade */
	List *steps; /* of CascadeStep */
} Cascade;

extern List *cascade_steps_above(const Cascade *cascade, Oid child);
extern List *holds_cascaded(const List *holds);

#endif
