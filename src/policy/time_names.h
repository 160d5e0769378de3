/*
 * What a column's name says about the time in it.
 */
#ifndef RETENTION_TIME_NAMES_H
#define RETENTION_TIME_NAMES_H

typedef struct TimeName
{
	int score;		  /* how well it tells a row's age, from 0 (not at all) to 100 */
	bool names_time;  /* so a number or a text in it is likely to be one */
	bool names_other; /* such as an id or a size, whose numbers only look like times */
} TimeName;

extern TimeName time_name_judge(const char *column, const char *table);

#endif
