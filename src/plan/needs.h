/*
 * Units that stay because others do.
 */
#ifndef RETENTION_NEEDS_H
#define RETENTION_NEEDS_H

#include "base/store.h"

extern Store *needs_spread(Store *kept, Store *needs);

#endif
