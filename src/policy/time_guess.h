/*
 * Finding the column that best tells the age of a table's rows.
 */
#ifndef RETENTION_TIME_GUESS_H
#define RETENTION_TIME_GUESS_H

#include "policy/time_spread.h"

typedef struct GuessTable
{
	Oid relid;
	const char *name;
	int column_count;
	List *heaps;   /* those whose statistics the caller may see */
	List *indexed; /* of char *: the columns that lead an index */
	int range_key; /* the number of the column that leads its range key, or 0 */
	TimestampTz cutoff;
} GuessTable;

typedef struct TimeGuess
{
	char *column; /* NULL if the table has no time */
	const TimeFormat *format;
	TimeSpread spread;
	bool indexed;
	double score;
} TimeGuess;

extern TimeGuess time_guess(const GuessTable *table);

#endif
