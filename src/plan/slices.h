/*
 * Planning a table part by part, when its whole plan finds no temporary space.
 */
#ifndef RETENTION_SLICES_H
#define RETENTION_SLICES_H

#include "plan/rule.h"

typedef enum SliceAxis
{
	AXIS_DATASET, /* a hash of the dataset's key */
	AXIS_TIME,	  /* a row's time */
	AXIS_UNIT,	  /* a hash of the partition's key, or of the row's place */
	AXIS_COUNT
} SliceAxis;

/* The units with low < value <= high on each axis.  One without a value counts as the lowest. */
typedef struct Slice
{
	int64 low[AXIS_COUNT];
	int64 high[AXIS_COUNT];
} Slice;

extern Slice slice_whole(void);
extern bool slices_are_possible(const Rule *rule, bool share_checked);
extern bool slice_split(const Rule *rule, Slice *slice, Slice *rest);
extern bool slice_is_exact(const Rule *rule, const Slice *slice);
extern const Rule *slice_rule(const Rule *rule, const Slice *slice);

#endif
