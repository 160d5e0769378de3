/*
 * Stored overrides.  A dataset's key is a jsonb object, here as text.
 */
#ifndef RETENTION_OVERRIDE_H
#define RETENTION_OVERRIDE_H

#include "datatype/timestamp.h"

#include "base/store.h"

#define INHERIT_KEEP_LAST (-1)

typedef struct Override
{
	char *dataset;
	int keep_last;
	Interval *expire_after;
	bool forever;
} Override;

typedef struct OverrideUse
{
	bool any;
	bool age;		/* some override has a period */
	bool keep_last; /* some override has a floor */
} OverrideUse;

extern OverrideUse overrides_in_use(const char *policy);
extern bool overrides_count_alone(const char *policy, bool lifted);
extern List *overrides_load(const char *policy);
extern Override *override_find(const char *policy, const char *dataset);
extern Store *overrides_store(const char *policy);
extern bool override_save(const char *policy, const Override *override);
extern Override *override_delete(const char *policy, const char *dataset);

#endif
