/*
 * Counting the rows whose time a rule cannot go by.
 */
#ifndef RETENTION_TIME_CENSUS_H
#define RETENTION_TIME_CENSUS_H

#include "plan/plan.h"

typedef struct TimeCensus
{
	const TimeFormat *format;
	TimestampTz horizon;
	bool ranks;		  /* the rule ranks its units, so infinity is in the far future too */
	int64 rows;		  /* that were looked at */
	int64 undated;	  /* of those */
	int64 unreadable; /* of the undated ones: neither NULL nor a placeholder */
	Tally future;
	bool partial; /* there may be more */
} TimeCensus;

extern bool census_is_partial(const Rule *rule);
extern TimeCensus census_of_table(const Rule *rule, TimestampTz cutoff);
extern TimeCensus census_of_plan(const Rule *rule, const PassPlan *plan);
extern TimeCensus census_of_sample(const Rule *rule);
extern bool census_finds_dated_row(const Rule *rule);

#endif
