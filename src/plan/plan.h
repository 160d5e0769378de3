/*
 * The plan of a pass: which units go, and why the others stay.
 */
#ifndef RETENTION_PLAN_H
#define RETENTION_PLAN_H

#include "plan/leaves.h"

#include "nodes/bitmapset.h"
#include "plan/related_rows.h"
#include "plan/units.h"

typedef enum PlanPurpose
{
	PLAN_TO_APPLY,	 /* may leave rows uncounted, and records arrivals */
	PLAN_TO_PREDICT, /* counts what goes and what is skipped */
	PLAN_TO_PREVIEW	 /* counts everything, and keeps every partition */
} PlanPurpose;

typedef struct Tally
{
	int64 units;
	int64 rows;
	bool dated; /* the times are known */
	TimestampTz oldest;
	TimestampTz newest;
} Tally;

typedef struct PassPlan
{
	PlanPurpose purpose;
	uint64 stamp;	   /* set by a pass: quiet_stamp() before the plan's snapshot */
	Store *units;	   /* at least those that are due */
	List *patterns;	   /* the patterns of NULLs among their keys */
	int64 numbered;	   /* the greatest number of a unit */
	Bitmapset *tied;   /* units that are in a cycle of references with the next, and go with it */
	Bitmapset *gone;   /* partitions that have gone whole with their leaves */
	Store *needs;	   /* while it is made: see KeptSearch */
	List *causes;	   /* of Cause */
	uint64 holds_hash; /* of the graph that it was made with */

	/*
	 * What keep_last counted, in the form of units.  For partitions: each that it keeps.  For
	 * rows: the oldest in each dataset, with the count in "rows".
	 */
	Store *keepers;

	List *rewritten_runs; /* ids, as text, of started partitions that have changed since */

	/* The partitions that wait only for their export: the dated ones, and the others' runs. */
	Tally unexported;
	List *unexported_runs; /* ids, as text */

	Tally passed_over[REASON_COUNT]; /* the units that are not in the store */
	Tally tally[REASON_COUNT];		 /* all of them */
	bool counted;					 /* every tally has its rows */
	bool sized;						 /* the size rule may take units */
	int64 size_start;				 /* it starts if more rows than this would be left */
	bool shrinking;					 /* it has started */
	bool omits_undated;				 /* undated rows were counted apart, and maybe not all */
	int64 period_count;				 /* the datasets that overrides_from gives a period */
	bool lacks_periods;				 /* overrides_from gave many more periods before */
	char *stopped; /* why "lacks_periods" or stop_above_percent forbids the pass, or NULL */
} PassPlan;

/* What earlier plans of the pass have settled.  Taking rows must not change either. */
typedef struct Precedent
{
	bool shrinking;	   /* the size rule has started */
	Store *referenced; /* the rows (heap, tid, version) that were found referenced; or NULL */
} Precedent;

extern PassPlan *plan_make(const Rule *rule, const Leaves *leaves, PlanPurpose purpose,
						   bool limited, const Precedent *precedent);
extern void plan_set_precedent(const Rule *rule, const PassPlan *plan, Precedent *precedent);
extern Tally plan_due(const PassPlan *plan);
extern void plan_recount(PassPlan *plan);
extern void plan_limit(PassPlan *plan, int64 row_limit);
extern RelatedRows *plan_reach_due(const Rule *rule, const PassPlan *plan, bool complete);
extern bool plan_ties(const PassPlan *plan, int64 a, int64 b);
extern int64 plan_cycle_length(const PassPlan *plan, int64 first);
extern void plan_note_arrivals(const Rule *rule);
extern void tally_merge(Tally *tally, const Tally *more);
extern void tally_add(Tally *tally, const Unit *unit);

#endif
