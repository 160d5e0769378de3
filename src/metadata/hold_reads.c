/*
 * The tables that holds' conditions read.
 *
 * Changing such a table could empty the hold, so each is held whole, under the same id.
 */
#include "postgres.h"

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
 * The tables that a fingerprint names, or reaches through views and functions.  The server does not
 * know what a function with a quoted body reads.  There, each table or function counts whose name
 * is a word of the body, if it is in a schema that the body names, the function's or the held
 * table's.
 */
static List *
tables_read(const Hold *hold)
{
	return rows_oids(
		catalog_query(
			"WITH RECURSIVE used (class, id) AS ("
			"SELECT 'pg_class'::regclass::oid, word::oid FROM unnest(string_to_array($1, ' ')) word "
			"WHERE word ~ '^[0-9]+$' "
			"UNION SELECT 'pg_proc'::regclass, oid FROM pg_proc WHERE oid >= 16384 AND "
			"strpos($1, '(') > 0 AND strpos($1, oid::regprocedure::text) > 0 "
			"UNION SELECT n.* FROM used u, LATERAL ("
			"SELECT d.refclassid, d.refobjid FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid "
			"JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid "
			"WHERE u.class = 'pg_class'::regclass AND v.oid = u.id AND r.ev_type = '1' "
			"UNION ALL SELECT refclassid, refobjid FROM pg_depend "
			"WHERE u.class = 'pg_proc'::regclass AND classid = u.class AND objid = u.id "
			"UNION ALL SELECT o.class, o.id FROM pg_proc p, "
			"regexp_split_to_array(p.prosrc || ' ' || lower(p.prosrc), '\\W+') words, LATERAL ("
			"SELECT 'pg_class'::regclass::oid, oid, relnamespace FROM pg_class "
			"WHERE relname = ANY (words::name[]) AND has_any_column_privilege(p.proowner, oid, 'SELECT') "
			"UNION ALL SELECT 'pg_proc'::regclass, oid, pronamespace FROM pg_proc "
			"WHERE proname = ANY (words::name[])) o (class, id, schema) "
			"JOIN pg_namespace s ON s.oid = o.schema "
			"WHERE u.class = 'pg_proc'::regclass AND p.oid = u.id AND o.id >= 16384 AND "
			"(s.oid IN (p.pronamespace, $2) OR s.nspname = ANY (words))) n) "
			"SELECT c.oid FROM used JOIN pg_class c ON c.oid = id "
			"WHERE class = 'pg_class'::regclass AND relkind IN ('r', 'p', 'f') ORDER BY 1",
			"to", hold->fingerprint, get_rel_namespace(hold->relid)),
		0);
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
