/*
 * Minimum periods: holds on the rows that are younger than a period.
 */
#ifndef RETENTION_MINIMUM_PERIOD_H
#define RETENTION_MINIMUM_PERIOD_H

#include "metadata/hold.h"

extern Hold *minimum_period_define(Hold *hold, const char *time_column, const char *time_format);

#endif
