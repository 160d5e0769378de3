/*
 * Units that stay because others do.
 */
#ifndef RETENTION_DEPENDENCIES_H
#define RETENTION_DEPENDENCIES_H

#include "base/store.h"

extern Store *dependencies_spread(Store *kept, Store *needs);

#endif
