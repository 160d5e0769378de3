/*
 * What holds' conditions read: other tables, and the session.
 *
 * Changing such a table could empty the hold, so each is held whole, under the same id.  A
 * condition that reads its session would cover other rows in a pass, so it cannot be bound.
 */
#include "postgres.h"

#include "nodes/primnodes.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/hold_reads.h"
#include "metadata/private.h"

/* Compute the fingerprint of a restored hold, which has none stored until it is approved. */
static void
take_fingerprint(void *arg)
{
	Hold *hold = arg;
	Scope scope = {hold->relid, hold->table_name, "condition", GetCurrentTimestamp()};
	RoleSwitch role;

	role_enter(&role, relation_owner(hold->relid), hold->search_path, hold->time_zone);
	hold->fingerprint = expression_condition(&scope, hold->condition)->fingerprint;
	role_leave(&role);
}

/*
 * Starts a query with "used": the tables, views and functions that the fingerprint $1 names, or
 * reaches through views and functions.  The server does not know what a function with a quoted body
 * reads.  There, each table or function counts whose name is a word of the body, if it is in a
 * schema that the body names, the function's or the held table's, $2.
 */
#define WITH_USED                                                                                  \
	"WITH RECURSIVE used (class, id) AS ("                                                         \
	"SELECT 'pg_class'::regclass::oid, word::oid FROM unnest(string_to_array($1, ' ')) word "      \
	"WHERE word ~ '^[0-9]+$' "                                                                     \
	"UNION SELECT 'pg_proc'::regclass, oid FROM pg_proc WHERE oid >= 16384 AND "                   \
	"strpos($1, '(') > 0 AND strpos($1, oid::regprocedure::text) > 0 "                             \
	"UNION SELECT n.* FROM used u, LATERAL ("                                                      \
	"SELECT d.refclassid, d.refobjid FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid "     \
	"JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid "                  \
	"WHERE u.class = 'pg_class'::regclass AND v.oid = u.id AND r.ev_type = '1' "                   \
	"UNION ALL SELECT refclassid, refobjid FROM pg_depend "                                        \
	"WHERE u.class = 'pg_proc'::regclass AND classid = u.class AND objid = u.id "                  \
	"UNION ALL SELECT o.class, o.id FROM pg_proc p, "                                              \
	"regexp_split_to_array(p.prosrc || ' ' || lower(p.prosrc), '\\W+') words, LATERAL ("           \
	"SELECT 'pg_class'::regclass::oid, oid, relnamespace FROM pg_class "                           \
	"WHERE relname = ANY (words::name[]) AND has_any_column_privilege(p.proowner, oid, 'SELECT') " \
	"UNION ALL SELECT 'pg_proc'::regclass, oid, pronamespace FROM pg_proc "                        \
	"WHERE proname = ANY (words::name[])) o (class, id, schema) "                                  \
	"JOIN pg_namespace s ON s.oid = o.schema "                                                     \
	"WHERE u.class = 'pg_proc'::regclass AND p.oid = u.id AND o.id >= 16384 AND "                  \
	"(s.oid IN (p.pronamespace, $2) OR s.nspname = ANY (words))) n) "

static List *
tables_read(const Hold *hold)
{
	return rows_oids(
		catalog_query(
			WITH_USED
			"SELECT c.oid FROM used JOIN pg_class c ON c.oid = id "
			"WHERE class = 'pg_class'::regclass AND relkind IN ('r', 'p', 'f') ORDER BY 1",
			"to", hold->fingerprint, get_rel_namespace(hold->relid)),
		0);
}

static const Oid session_functions[] = {F_CURRENT_SETTING_TEXT, F_CURRENT_SETTING_TEXT_BOOL,
										F_CURRENT_USER,			F_SESSION_USER,
										F_GETPGUSERNAME,		F_PG_BACKEND_PID,
										F_INET_CLIENT_ADDR};

/* Does this stored expression or query call one of those, or have a keyword such as CURRENT_USER?
 */
static bool
tree_reads_session(const char *tree)
{
	for (size_t i = 0; i < lengthof(session_functions); i++)
	{
		if (strstr(tree, psprintf(":funcid %u ", session_functions[i])) != NULL)
			return true;
	}
	for (int keyword = SVFOP_CURRENT_ROLE; keyword <= SVFOP_SESSION_USER; keyword++)
	{
		if (strstr(tree, psprintf("{SQLVALUEFUNCTION :op %d ", keyword)) != NULL)
			return true;
	}
	return false;
}

/* Does the bound condition read a setting or the session's user, itself or in a view or function?
 */
bool
hold_reads_session(const Hold *hold, const Expression *condition)
{
	Rows *bodies;

	if (!condition->immutable && tree_reads_session(nodeToString(condition->node)))
		return true;
	if (condition->functions == NIL && condition->relations == NIL)
		return false;
	bodies = catalog_query(
		WITH_USED
		"SELECT coalesce(prosqlbody::text, ''), prosrc ~* "
		"'\\m(current_setting|current_user|current_role|session_user|pg_backend_pid|inet_client_addr)\\M' "
		"FROM used JOIN pg_proc p ON p.oid = id WHERE class = 'pg_proc'::regclass "
		"UNION ALL SELECT ev_action::text, false FROM used JOIN pg_rewrite ON ev_class = id "
		"WHERE class = 'pg_class'::regclass AND ev_type = '1'",
		"to", condition->fingerprint, get_rel_namespace(hold->relid));
	for (int i = 0; i < bodies->count; i++)
	{
		if (rows_bool(bodies, i, 1) || tree_reads_session(rows_text(bodies, i, 0)))
			return true;
	}
	return false;
}

/* For each other table that one of these holds reads, a hold on all of it. */
List *
holds_on_tables_read(const List *holds)
{
	List *implied = NIL;
	List *seen = NIL;
	ListCell *cell;
	ListCell *table;

	foreach(cell, holds)
	{
		Hold hold = *(Hold *) lfirst(cell);
		char *shape;

		if (hold.fingerprint == NULL && attempt_unless_locked(take_fingerprint, &hold) != NULL)
			continue;
		shape = psprintf("%u %s", hold.relid, hold.fingerprint);
		if (strings_contain(seen, shape))
			continue;
		seen = lappend(seen, shape);
		foreach(table, tables_read(&hold))
		{
			Hold *whole;

			if (relation_is_within(hold.relid, lfirst_oid(table)))
				continue;
			whole = palloc(sizeof(Hold));
			*whole = hold;
			whole->relid = lfirst_oid(table);
			whole->condition = NULL;
			whole->fingerprint = "";
			whole->implied = true;
			implied = lappend(implied, whole);
		}
	}
	return implied;
}
