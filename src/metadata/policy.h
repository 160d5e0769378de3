/*
 * Stored policies.
 */
#ifndef RETENTION_POLICY_H
#define RETENTION_POLICY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "action/action.h"
#include "base/role.h"
#include "metadata/options.h"

#define ALL_POLICIES "*"
#define MAX_POLICY_NAME 512

typedef struct Policy
{
	char *name;
	Oid relid;
	Oid owner; /* the table's owner when the policy was last approved */
	const Action *action;
	bool paused;
	TimestampTz created_at;
	int64 revision;
	char *search_path;
	char *table_name; /* as its expressions know it */
	Interval *ttl;
	bool keep_parent;
	NullableDatum options[OPTION_COUNT];

	/* See standing.h.  policy_save() does not store these. */
	bool restored;			   /* it was restored, and is not yet resumed */
	char *restored_from;	   /* from what, in words */
	bool from_dump;			   /* restored from a dump, so it has no fingerprint */
	bool paused_with_all;	   /* not by name, and not added paused */
	TimestampTz waiting_since; /* NO_TIME unless it has had a wait */
	TimestampTz waiting_until; /* NO_TIME if it has had none, or that was ended */
	TimestampTz clock_limit;   /* it is stopped after this */
	char *template_schema;	   /* that of the template which it follows, or NULL */
	char *missed_template;	   /* the template whose last change it could not take, or NULL */

	List *fingerprint; /* of char *; see rule_note() */
} Policy;

extern Policy *policy_create(Oid relid, const char *name);
extern char *policy_default_name(Oid relid);
extern Policy *policy_find(const char *name);
extern List *policy_names_of_table(Oid relid);
extern void policy_save(Policy *policy);
extern int64 policy_release_copies(const char *template, const char *kept);
extern void policy_delete(const char *name);

extern const char *policy_why_inactive(const Policy *policy);
extern bool policy_is_unfit(const Policy *policy);
extern bool policy_is_ttl(const Policy *policy);
extern void policy_enter(const Policy *policy, RoleSwitch *sw);

/* policy_lookup.c */
extern Policy *policy_find_own(const char *name);
extern Policy *policy_find_typed(const char *typed);
extern Policy *policy_require(const char *name);
extern Policy *policy_require_for_change(const char *name);

/* policy_options.c.  An option without a value or a default reads as NULL, 0 or false. */
extern bool policy_has(const Policy *policy, OptionId id);
extern char *policy_text(const Policy *policy, OptionId id);
extern int64 policy_int(const Policy *policy, OptionId id);
extern Interval *policy_period(const Policy *policy, OptionId id);
extern void policy_set_text(Policy *policy, OptionId id, const char *value);

extern bool policy_expires(const Policy *policy);
extern bool policy_keeps(const Policy *policy);
extern bool policy_notes_arrivals(const Policy *policy);
extern int64 policy_size_target(const Policy *policy);

#endif
