/*
 * Acting as another role, under settings that do not depend on the caller's.
 */
#ifndef RETENTION_ROLE_H
#define RETENTION_ROLE_H

#define SYSTEM_SEARCH_PATH "pg_catalog, pg_temp"

typedef struct RoleSwitch
{
	Oid user;
	int security;
	int settings;
} RoleSwitch;

extern void role_enter(RoleSwitch *sw, Oid role, const char *search_path, const char *time_zone);
extern void role_leave(const RoleSwitch *sw);

extern int settings_push(void);
extern void settings_set(const char *name, const char *value);
extern void settings_set_lock_timeout(int milliseconds);
extern void settings_bound_waits(void);
extern void settings_fire_triggers(void);
extern void settings_pop(int level);

extern char *search_path_extend(const char *stored);

/* extension.c */
extern Oid extension_oid(void);
extern bool extension_fits_library(void);
extern void extension_report_misfit(int level);
extern Oid extension_owner(void);
extern const char *extension_schema(void);

#endif
