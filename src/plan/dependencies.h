/*
 * Units that can go only if others do.
 */
#ifndef RETENTION_DEPENDENCIES_H
#define RETENTION_DEPENDENCIES_H

#include "nodes/bitmapset.h"

#include "base/store.h"

/* The columns of a store of needs. */
enum
{
	NEED_UNIT,
	NEED_OTHER, /* NULL if the unit stays in any case */
	NEED_REASON,
	NEED_HOLD,
	NEED_CASCADES /* the unit's removal would delete the other's row */
};

extern Store *dependencies_spread(Store *kept, Store *needs);
extern Store *dependencies_order(Store *needs, int64 units, Bitmapset **tied);

#endif
