/*
 * The extension's settings.  retention.c defines them.
 */
#ifndef RETENTION_SETTINGS_H
#define RETENTION_SETTINGS_H

#define MAX_WORKERS 64

/* The library is in shared_preload_libraries. */
extern bool setting_preloaded;

extern bool setting_allow_future_as_of;
extern bool setting_fast_paths;
extern int setting_lock_timeout;	/* milliseconds */
extern int setting_mask_wait;		/* milliseconds */
extern int setting_max_replica_lag; /* milliseconds; 0 is off */
extern char *setting_grace;			/* a period; empty or 0 is off */
extern char *setting_run_between;	/* windows; empty is any time */

extern bool setting_enabled;
extern int setting_naptime; /* milliseconds */
extern int setting_max_workers;

extern char *setting_keep_passes; /* a period; empty is for ever */
extern char *setting_keep_audit;

#endif
