/*
 * Native partitions whose range key is the policy's time.
 */
#ifndef RETENTION_LEAVES_H
#define RETENTION_LEAVES_H

#include "plan/rule.h"

/* What the bounds above and of a table say of its rows' times. */
typedef struct Range
{
	TimestampTz lower;
	TimestampTz upper;
	bool spans; /* its values are days or the like, not instants */
	bool is_default;
	bool newest; /* partition managers need it to stay */
} Range;

/* A leaf, or a partitioned table between the policy's and its leaves. */
typedef struct Leaf
{
	Oid relid;
	Oid parent;
	char *bound; /* as the catalog has it */
	Range range;
} Leaf;

/* A leaf that cannot go whole, whatever its rows are. */
typedef struct StuckLeaf
{
	Oid relid;
	const char *cause;
} StuckLeaf;

typedef struct Leaves
{
	bool detaches;	/* rows leave only with their leaf */
	List *stuck;	/* if it detaches: the StuckLeafs that may have expired rows */
	bool apply;		/* a purge removes whole leaves of this table */
	char *obstacle; /* why a drop would differ from a delete, for some leaf; or NULL */
	Oid timeless;	/* a leaf whose upper bound is no time, and which so never expires */
	List *expired;	/* of Leaf: those that may go whole, each before its own leaves */
	List *waiting;	/* the OIDs of heaps whose expired rows wait for the rest */
	TimestampTz waiting_from;
	List *unexpired; /* the OIDs of heaps that start after the cutoff */
} Leaves;

extern bool leaves_are_detached(const Rule *rule);
extern Leaves *leaves_survey(const Rule *rule, bool explain);
extern bool leaves_make_wait(const Leaves *leaves, Oid heap, TimestampTz time);
extern char *leaf_bound(Oid relid);
extern char *leaves_bounds_sql(const List *heaps);

#endif
