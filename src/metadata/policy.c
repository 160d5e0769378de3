/*
 * Stored policies.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/expression.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/policy.h"
#include "metadata/private.h"
#include "metadata/schedule.h"
#include "metadata/standing.h"
#include "metadata/write_triggers.h"

/* The columns of _retention.policy that come before the options. */
enum
{
	FIELD_NAME,
	FIELD_RELATION,
	FIELD_OWNER,
	FIELD_ACTION,
	FIELD_PAUSED,
	FIELD_CREATED_AT,
	FIELD_REVISION,
	FIELD_SEARCH_PATH,
	FIELD_TABLE_NAME,
	FIELD_TTL,
	FIELD_KEEP_PARENT,
	FIELD_OPTIONS,
	FIELD_COUNT = FIELD_OPTIONS + OPTION_COUNT
};

static const struct
{
	const char *name;
	Oid type;
} fields[FIELD_OPTIONS] = {
	{"name", TEXTOID},	   {"relation", REGCLASSOID}, {"owner", OIDOID},
	{"action", TEXTOID},   {"paused", BOOLOID},		  {"created_at", TIMESTAMPTZOID},
	{"revision", INT8OID}, {"search_path", TEXTOID},  {"table_name", TEXTOID},
	{"ttl", INTERVALOID},  {"keep_parent", BOOLOID},
};

/* The column names, each after "prefix"; or, if that is "$", the parameters "$1, $2, ...". */
static char *
field_list(const char *prefix)
{
	List *items = NIL;

	for (int i = 0; i < FIELD_COUNT; i++)
	{
		const char *name = i < FIELD_OPTIONS ? fields[i].name : options[i - FIELD_OPTIONS].name;

		items = lappend(items,
						prefix[0] == '$' ? psprintf("$%d", i + 1) : psprintf("%s%s", prefix, name));
	}
	return strings_join(items, ", ");
}

/* A purge policy without options, not yet stored.  A NULL name takes the default. */
Policy *
policy_create(Oid relid, const char *name)
{
	Policy *policy = palloc0(sizeof(Policy));

	policy->name = name != NULL ? pstrdup(name) : policy_default_name(relid);
	policy->relid = relid;
	policy->owner = relation_owner(relid);
	policy->action = &purge_action;
	policy->created_at = GetCurrentTimestamp();
	policy->waiting_since = policy->waiting_until = NO_TIME;
	policy->clock_limit = DT_NOEND;
	policy->search_path = search_path_extend(NULL);
	policy->table_name = get_rel_name(relid);
	for (int id = 0; id < OPTION_COUNT; id++)
		policy->options[id].isnull = true;
	policy_set_text(policy, OPT_TIME_ZONE, pg_get_timezone_name(session_timezone));
	return policy;
}

char *
policy_default_name(Oid relid)
{
	char *schema = get_namespace_name(get_rel_namespace(relid));

	if (strcmp(schema, "public") == 0)
		return get_rel_name(relid);
	return psprintf("%s.%s", schema, get_rel_name(relid));
}

/* policy_find() reads these columns last. */
#define STANDING_FIELDS                                                                                               \
	"g.restored_from, p.paused_with_all, coalesce(p.waiting_since, '-infinity'), "                                    \
	"coalesce(g.waiting_until, '-infinity'), coalesce(g.clock_limit, 'infinity'), "                                   \
	"(SELECT t.name FROM _retention.policy t WHERE t.name = p.template AND t.template_version <> p.copied_version), " \
	"(SELECT nspname::text FROM _retention.policy t, pg_class c, pg_namespace n WHERE t.name = p.template AND "       \
	"p.copied_version IS NOT NULL AND c.oid = t.relation::oid AND n.oid = c.relnamespace)"
#define STANDING_FIELD_COUNT 7

static void
read_standing(const Rows *rows, Policy *policy)
{
	int first = rows->desc->natts - STANDING_FIELD_COUNT;

	policy->restored_from = rows_text(rows, 0, first);
	policy->restored = policy->restored_from != NULL;
	policy->paused_with_all = rows_bool(rows, 0, first + 1);
	policy->waiting_since = rows_int(rows, 0, first + 2);
	policy->waiting_until = rows_int(rows, 0, first + 3);
	policy->clock_limit = rows_int(rows, 0, first + 4);
	policy->missed_template = rows_text(rows, 0, first + 5);
	policy->template_schema = rows_text(rows, 0, first + 6);
}

static Policy *
read_policy(const Rows *rows)
{
	Policy *policy = palloc0(sizeof(Policy));
	bool no_ttl;
	Datum ttl = rows_datum(rows, 0, FIELD_TTL, &no_ttl);

	policy->name = rows_text(rows, 0, FIELD_NAME);
	policy->relid = rows_oid(rows, 0, FIELD_RELATION);
	policy->owner = rows_oid(rows, 0, FIELD_OWNER);
	policy->action = action_by_name(rows_text(rows, 0, FIELD_ACTION));
	policy->paused = rows_bool(rows, 0, FIELD_PAUSED);
	policy->created_at = rows_int(rows, 0, FIELD_CREATED_AT);
	policy->revision = rows_int(rows, 0, FIELD_REVISION);
	policy->search_path = rows_text(rows, 0, FIELD_SEARCH_PATH);
	policy->table_name = rows_text(rows, 0, FIELD_TABLE_NAME);
	policy->ttl = no_ttl ? NULL : DatumGetIntervalP(ttl);
	policy->keep_parent = rows_bool(rows, 0, FIELD_KEEP_PARENT);
	for (int id = 0; id < OPTION_COUNT; id++)
	{
		NullableDatum *option = &policy->options[id];

		option->value = rows_datum(rows, 0, FIELD_OPTIONS + id, &option->isnull);
		if (!option->isnull && get_typlen(options[id].type) == -1)
			option->value = PointerGetDatum(PG_DETOAST_DATUM(option->value));
	}
	read_standing(rows, policy);
	policy->from_dump = rows_null(rows, 0, FIELD_COUNT);
	policy->fingerprint = rows_text_list(rows, 0, FIELD_COUNT);
	if (policy->from_dump && !rows_bool(rows, 0, FIELD_COUNT + 1))
		policy->fingerprint = list_make1(FINGERPRINT_UNFIT);
	return policy;
}

/* The policy of exactly this name; NULL if it or its table is gone.  Checks no rights. */
Policy *
policy_find(const char *name)
{
	static char *sql = NULL;
	Rows *rows;

	if (sql == NULL)
		sql = MemoryContextStrdup(
			TopMemoryContext,
			psprintf("SELECT %s, b.fingerprint, s.policy IS NOT NULL, " STANDING_FIELDS
					 " FROM _retention.policy p JOIN _retention.standing g ON g.policy = p.name "
					 "LEFT JOIN _retention.sound_policy s ON s.policy = p.name "
					 "LEFT JOIN _retention.policy_binding b ON b.policy = p.name WHERE p.name = $1",
					 field_list("p.")));
	rows = catalog_query(sql, "t", name);
	if (rows->count == 0 || !OidIsValid(relation_owner(rows_oid(rows, 0, FIELD_RELATION))))
		return NULL;
	return read_policy(rows);
}

List *
policy_names_of_table(Oid relid)
{
	return rows_texts(
		catalog_query("SELECT name FROM _retention.policy WHERE relation = $1 ORDER BY 1", "o",
					  relid),
		0);
}

/*
 * Insert or update the policy, with its fingerprint unless it is from a dump.  The caller holds
 * lock_policy_name(), and raises the revision if the rule has changed.
 */
void
policy_save(Policy *policy)
{
	Oid types[FIELD_COUNT];
	NullableDatum values[FIELD_COUNT] = {
		[FIELD_NAME] = {CStringGetTextDatum(policy->name), false},
		[FIELD_RELATION] = {ObjectIdGetDatum(policy->relid), false},
		[FIELD_OWNER] = {ObjectIdGetDatum(policy->owner), false},
		[FIELD_ACTION] = {CStringGetTextDatum(policy->action->name), false},
		[FIELD_PAUSED] = {BoolGetDatum(policy->paused), false},
		[FIELD_CREATED_AT] = {TimestampTzGetDatum(policy->created_at), false},
		[FIELD_REVISION] = {Int64GetDatum(policy->revision), false},
		[FIELD_SEARCH_PATH] = {CStringGetTextDatum(policy->search_path), false},
		[FIELD_TABLE_NAME] = {CStringGetTextDatum(policy->table_name), false},
		[FIELD_TTL] = {PointerGetDatum(policy->ttl), policy->ttl == NULL},
		[FIELD_KEEP_PARENT] = {BoolGetDatum(policy->keep_parent), false},
	};

	for (int i = 0; i < FIELD_COUNT; i++)
		types[i] = i < FIELD_OPTIONS ? fields[i].type : options[i - FIELD_OPTIONS].type;
	memcpy(&values[FIELD_OPTIONS], policy->options, sizeof(policy->options));
	standing_note_change(policy->name);
	catalog_query_values(psprintf("INSERT INTO _retention.policy (%s) VALUES (%s) "
								  "ON CONFLICT (name) DO UPDATE SET (%s) = (%s)",
								  field_list(""), field_list("$"), field_list(""),
								  field_list("excluded.")),
						 FIELD_COUNT, types, values);
	if (!policy_is_unfit(policy))
		catalog_query("INSERT INTO _retention.sound_policy VALUES ($1) ON CONFLICT DO NOTHING", "t",
					  policy->name);
	if (!policy->from_dump)
		catalog_query("INSERT INTO _retention.policy_binding VALUES ($1, $2) "
					  "ON CONFLICT (policy) DO UPDATE SET fingerprint = excluded.fingerprint",
					  "tT", policy->name, policy->fingerprint);
	if (policy_has(policy, OPT_AFTER_WRITE))
		write_triggers_add(policy->relid);
	else
		write_triggers_remove(policy->relid);
	catalog_announce_change();
	schedule_announce_change();
}

/*
 * Turn a template's copies into independent policies, except in the schemas that are LIKE "kept",
 * which may be NULL.  A copy that has missed a change of the template is paused.  Returns how many
 * of them were still following the template.
 */
int64
policy_release_copies(const char *template, const char *kept)
{
	return rows_int(
		catalog_query(
			"WITH released AS (UPDATE _retention.policy p SET template = NULL, copied_version = NULL, "
			"paused = p.paused OR (o.copied_version <> t.template_version) IS TRUE, "
			"paused_with_all = p.paused_with_all AND (o.copied_version <> t.template_version) IS NOT TRUE "
			"FROM _retention.policy o LEFT JOIN _retention.policy t ON t.name = o.template "
			"WHERE o.template = $1 AND p.name = o.name AND NOT EXISTS (SELECT FROM pg_class c "
			"JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = p.relation AND n.nspname LIKE $2) "
			"RETURNING o.copied_version) SELECT count(copied_version) FROM released",
			"tt", template, kept),
		0, 0);
}

/* Remove the policy and all that is stored for it, except its passes and its audit. */
void
policy_delete(const char *name)
{
	Policy *policy = policy_find(name);

	lock_policy_runs(name, true);
	(void) policy_release_copies(name, NULL);
	catalog_query("WITH binding AS (DELETE FROM _retention.policy_binding WHERE policy = $1), "
				  "sound AS (DELETE FROM _retention.sound_policy WHERE policy = $1), "
				  "status AS (DELETE FROM _retention.policy_status WHERE policy = $1), "
				  "write AS (DELETE FROM _retention.policy_write WHERE policy = $1), "
				  "related AS (DELETE FROM _retention.related WHERE policy = $1), "
				  "override AS (DELETE FROM _retention.override WHERE policy = $1), "
				  "ingest AS (DELETE FROM _retention.ingest WHERE policy = $1), "
				  "clock AS (DELETE FROM _retention.clock WHERE policy = $1), "
				  "run AS (DELETE FROM _retention.run WHERE policy = $1) "
				  "DELETE FROM _retention.policy WHERE name = $1",
				  "t", name);
	if (policy != NULL)
		write_triggers_remove(policy->relid);
	catalog_announce_change();
}

/* Why no real pass may run, or NULL. */
const char *
policy_why_inactive(const Policy *policy)
{
	if (policy->restored)
		return psprintf("the policy was restored from %s, and waits for retention_resume()",
						policy->restored_from);
	if (policy->owner != relation_owner(policy->relid))
		return "the table has a new owner, and the policy waits for retention_resume()";
	return policy->paused ? "the policy is paused" : NULL;
}

/* Was it broken when it was dumped or resumed, and has not been altered since? */
bool
policy_is_unfit(const Policy *policy)
{
	return strings_contain(policy->fingerprint, FINGERPRINT_UNFIT);
}

/* Does it drop tables, and not rows? */
bool
policy_is_ttl(const Policy *policy)
{
	return policy->action == &drop_action;
}

/* Act as the table's owner under the policy's settings.  The caller holds a lock on the table. */
void
policy_enter(const Policy *policy, RoleSwitch *sw)
{
	role_enter(sw, relation_owner(policy->relid), policy->search_path,
			   policy_text(policy, OPT_TIME_ZONE));
}
