/*
 * Module start and settings.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/period.h"
#include "base/restore_marks.h"
#include "base/settings.h"
#include "base/window.h"
#include "ddl/enforced_holds.h"
#include "exec/hold_guard.h"
#include "exec/write_watch.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

bool setting_preloaded = false;
bool setting_allow_future_as_of = false;
bool setting_fast_paths = true;
int setting_lock_timeout = 200;
int setting_mask_wait = 30000;
int setting_max_replica_lag = 0;
char *setting_grace = NULL;
char *setting_run_between = NULL;
bool setting_enabled = true;
int setting_naptime = 10000;
int setting_max_workers = 3;
char *setting_keep_passes = NULL;
char *setting_keep_audit = NULL;

PGDLLEXPORT void _PG_init(void);

/*
 * These settings are periods, not numbers, so that "keep_audit = 365" is refused where it would
 * be read in some small unit.  The parser holds no resources, so its errors can be caught anywhere.
 */
static bool
check_period(char **value, void **extra, GucSource source)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	volatile bool valid = true;

	if ((*value)[0] == '\0')
		return true;
	PG_TRY();
	{
		(void) period_parse(*value);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
		GUC_check_errdetail("%s", error->message);
		GUC_check_errhint("Write a period such as '90 days', or '' to keep everything.");
		valid = false;
	}
	PG_END_TRY();
	return valid;
}

static bool
check_grace(char **value, void **extra, GucSource source)
{
	if (strcmp(*value, "0") == 0 || check_period(value, extra, source))
		return true;
	GUC_check_errhint("Write a period such as '24 hours', or 0 for no wait.");
	return false;
}

static bool
check_windows(char **value, void **extra, GucSource source)
{
	const char *problem = (*value)[0] != '\0' ? window_problem(*value) : NULL;

	if (problem == NULL)
		return true;
	GUC_check_errdetail("%s", problem);
	GUC_check_errhint(WINDOW_HINT);
	return false;
}

static void
define_pass_settings(void)
{
	DefineCustomStringVariable(
		"retention.run_between",
		"Sets when scheduled passes may run, for policies without run_between.",
		"An empty string allows any time.", &setting_run_between, "", PGC_USERSET, 0, check_windows,
		NULL, NULL);
	DefineCustomStringVariable(
		"retention.grace", "Sets how long a policy waits after a change that lets much more go.",
		"0 turns this off.", &setting_grace, "24 hours", PGC_USERSET, 0, check_grace, NULL, NULL);
	DefineCustomBoolVariable("retention.allow_future_as_of",
							 "Lets a real pass judge at an instant in the future.", NULL,
							 &setting_allow_future_as_of, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("retention.fast_paths",
							 "Lets a pass sweep, and follow foreign keys as sets.",
							 "Tests turn it off, to compare the results.", &setting_fast_paths,
							 true, PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"retention.lock_timeout", "Sets how long a pass waits for a lock before it gives way.",
		NULL, &setting_lock_timeout, 200, 1, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("retention.mask_wait",
							"Sets how long a pass waits for query nodes to acknowledge its masks.",
							NULL, &setting_mask_wait, 30000, 1, INT_MAX, PGC_USERSET, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomIntVariable("retention.max_replica_lag",
							"Sets the replay lag of a standby above which a batched pass waits.",
							"0 turns this off.", &setting_max_replica_lag, 0, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

static void
define_worker_settings(void)
{
	DefineCustomBoolVariable("retention.enabled", "Lets the background worker apply policies.",
							 NULL, &setting_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"retention.naptime", "Sets how long a due policy may wait while a worker is free.", NULL,
		&setting_naptime, 10000, 1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"retention.max_workers", "Sets how many policies the background worker applies at once.",
		NULL, &setting_max_workers, 3, 1, MAX_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("retention.keep_passes", "Sets how long passes stay on record.",
							   "An empty string keeps them for ever.", &setting_keep_passes,
							   "90 days", PGC_SUSET, 0, check_period, NULL, NULL);
	DefineCustomStringVariable("retention.keep_audit", "Sets how long the audit is kept.",
							   "An empty string keeps it for ever.", &setting_keep_audit, "",
							   PGC_SUSET, 0, check_period, NULL, NULL);
}

void
_PG_init(void)
{
	setting_preloaded = process_shared_preload_libraries_in_progress;
	hold_guard_install();
	write_watch_install();
	enforce_install();
	define_pass_settings();
	define_worker_settings();
	MarkGUCPrefixReserved("retention");
	if (setting_preloaded)
	{
		restore_marks_note_start();
		launcher_register();
	}
}
