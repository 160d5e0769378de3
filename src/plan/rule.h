/*
 * A policy, resolved against the schema as it is now.
 */
#ifndef RETENTION_RULE_H
#define RETENTION_RULE_H

#include "base/expression.h"
#include "base/timeformat.h"
#include "metadata/override.h"
#include "metadata/policy.h"
#include "plan/graph.h"

struct PassPlan;
struct PassRecord;

/* For a plan of a part of the table: see slices.c.  Zeros for all of it. */
typedef struct SliceTerms
{
	const char *condition; /* on "t"; for partitions, on their keys alone */
	int64 newer_rows;	   /* the fewest rows that any of its datasets has after it */
	bool unsized;		   /* the size rule cannot judge it */
} SliceTerms;

/* What one pass adds to the stored policy. */
typedef struct RuleTerms
{
	TimestampTz as_of;
	const struct PassRecord *pass; /* NULL outside a pass */
	List *failed_holds; /* ids, as text, of holds whose condition fails: they hold their table */

	/*
	 * For replacing a dataset's runs: a condition on the key columns of "t".  The partitions that
	 * meet it go, whatever the policy's rule is; the rest are not looked at.
	 */
	const char *supersede;

	bool erases; /* for an erasure: rows are deleted for good, whatever the action is */

	const char *readable; /* a condition on "t" that leaves out the leaves which are locked */
	SliceTerms slice;

	/* A constant of the time's type: rows before it are not looked at.  See lower_bound_sql(). */
	const char *earliest;

	/* For mask_first.  "narrow" keeps due units of a plan, and says whether it has kept any. */
	bool (*narrow)(struct PassPlan *plan, void *arg);
	void *narrow_arg;
	const char *unmasked; /* a condition on "t": such a row keeps its partition */
} RuleTerms;

/* One of the values by which units are ordered within a dataset. */
typedef struct OrderKey
{
	char *sql;
	Column *column; /* its type and collation */
} OrderKey;

typedef struct Rule
{
	Policy *policy;
	RuleTerms terms;
	Oid relid;
	char *table; /* its name in SQL */
	List *heaps;
	bool foreign; /* some heap is a foreign table */

	List *dataset; /* of Column */
	List *partition;
	List *keys; /* the dataset's, then the partition's */

	Expression *only_where;
	Expression *keep_if;
	Expression *expire_if;
	Expression *time; /* NULL if there is none, or if it is by arrival */
	TimeFormat *time_format;
	bool has_time;
	bool time_needs_guard; /* it is evaluated only where only_where is true */
	TimestampTz cutoff;	   /* as_of - expire_after, or NO_TIME */
	TimestampTz horizon;   /* a unit that is dated after this is in the far future */
	OverrideUse overrides;
	bool has_overrides;		 /* by call or by query */
	bool overrides_compared; /* with those of the plan, so "overridden" is up to date */
	const char *overridden;	 /* a condition on "t": its override has changed since; or NULL */

	/* For a row policy that ranks its rows: the time, then the primary key. */
	List *order; /* of OrderKey */
	bool order_is_total;

	List *assignments; /* archive_set */
	bool repeats;	   /* archiving a row again might change it again */

	Graph *graph;
	bool reads_other_rows; /* some expression may depend on other rows */
	List *widened_holds;   /* of Hold: their conditions are set aside */
	List *relations;	   /* the OIDs of the tables that expressions read */
	List *functions;	   /* and of the users' functions that they call */
	List *nodes;		   /* its analysed expressions and statements, without the holds */
	List *fingerprint;	   /* of "label=meaning" */
	bool users_code;
	const char *ambiguous_date; /* of any expression */
} Rule;

extern void rule_note(Rule *rule, const char *label, const Expression *expression);
extern bool rule_ranks(const Rule *rule);
extern List *rule_judged_dataset(const Rule *rule);
extern List *rule_unit_keys(const Rule *rule);
extern bool rule_goes_by_own_age(const Rule *rule);
extern bool rule_goes_by_condition(const Rule *rule);

#endif
