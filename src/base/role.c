/*
 * Acting as another role, under settings that do not depend on the caller's.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/role.h"
#include "base/settings.h"
#include "base/sqltext.h"

/* Settings that change how SQL text or a value is read or printed, or which rows a query sees. */
static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"array_nulls", "on"},
	{"bytea_output", "hex"},
	{"extra_float_digits", "1"},
	{"jit", "off"},
	{"quote_all_identifiers", "off"},
	{"row_security", "off"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
};

/* Settings made from here on last until settings_pop(), or an abort. */
int
settings_push(void)
{
	return NewGUCNestLevel();
}

void
settings_set(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

void
settings_set_lock_timeout(int milliseconds)
{
	char value[16];

	pg_ltoa(milliseconds, value);
	settings_set("lock_timeout", value);
}

/*
 * Limit a pass's lock waits.  Its deadlock_timeout is short so that, in a deadlock, the pass checks
 * first and is the victim, and not the application.
 */
void
settings_bound_waits(void)
{
	settings_set_lock_timeout(setting_lock_timeout);
	(void) set_config_option("deadlock_timeout", "10", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

/* Leave the replica role, in which a pass would skip foreign keys and triggers, and orphan rows. */
void
settings_fire_triggers(void)
{
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		(void) set_config_option("session_replication_role", "origin", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
}

void
settings_pop(int level)
{
	AtEOXact_GUC(false, level);
}

/*
 * Act as "role", in a security-restricted operation, until role_leave().  An abort undoes this,
 * so callers need no PG_TRY.  The caller must hold the lock under which it chose "role".
 *
 * "search_path" is a stored one (see search_path_extend), or NULL for the system's schema alone.
 * A NULL "time_zone" leaves the zone as it is.
 */
void
role_enter(RoleSwitch *sw, Oid role, const char *search_path, const char *time_zone)
{
	GetUserIdAndSecContext(&sw->user, &sw->security);
	SetUserIdAndSecContext(role, sw->security | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	sw->settings = settings_push();

	/* The extension's schema is on the path for the sake of retention_as_of(). */
	if (search_path == NULL)
		settings_set("search_path", SYSTEM_SEARCH_PATH);
	else
		settings_set("search_path", psprintf("%s%s%s, pg_temp", search_path,
											 search_path[0] ? ", " : "", extension_schema()));
	if (time_zone != NULL)
		settings_set("TimeZone", time_zone);
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
	{
		const char *name = fixed_settings[i].name;

		if (strcmp(GetConfigOption(name, false, false), fixed_settings[i].value) != 0)
			settings_set(name, fixed_settings[i].value);
	}
}

void
role_leave(const RoleSwitch *sw)
{
	settings_pop(sw->settings);
	SetUserIdAndSecContext(sw->user, sw->security);
}

/*
 * The path to store with an expression: "stored" (or NULL), followed by the caller's schemas that
 * it lacks.  "$user" is resolved, since it would name another schema under the table's owner.
 */
char *
search_path_extend(const char *stored)
{
	List *names = NIL;
	List *quoted = NIL;
	ListCell *cell;

	if (stored != NULL && !SplitIdentifierString(pstrdup(stored), ',', &names))
		elog(ERROR, "invalid stored search_path \"%s\"", stored);
	foreach(cell, fetch_search_path(false))
	{
		char *name = get_namespace_name(lfirst_oid(cell));

		if (name != NULL && !isAnyTempNamespace(lfirst_oid(cell)) && !strings_contain(names, name))
			names = lappend(names, name);
	}
	foreach(cell, names)
		quoted = lappend(quoted, pstrdup(quote_identifier(lfirst(cell))));
	return strings_join(quoted, ", ");
}
