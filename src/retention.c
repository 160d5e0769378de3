/*
 * Module start and settings.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "base/settings.h"

PG_MODULE_MAGIC;

bool setting_allow_future_as_of = false;
int setting_lock_timeout = 200;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomBoolVariable("retention.allow_future_as_of",
							 "Lets a real pass judge at an instant in the future.", NULL,
							 &setting_allow_future_as_of, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"retention.lock_timeout", "Sets how long a pass waits for a lock before it gives way.",
		NULL, &setting_lock_timeout, 200, 1, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	MarkGUCPrefixReserved("retention");
}
