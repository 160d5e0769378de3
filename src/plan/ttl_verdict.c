/*
 * Whether a table whose time is up may be dropped.
 *
 * The caller acts as the owner of the policy's table, and holds a lock on the one that is judged.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/holds.h"
#include "plan/ttl.h"

/* What depends on the object (class, id).  OFFSET makes each lookup use the index. */
#define DEPENDENTS                                                                                 \
	"LATERAL (SELECT * FROM pg_depend WHERE refclassid = class AND refobjid = id OFFSET 0) d"

typedef struct Search
{
	const char *sql;
	bool found;
} Search;

/* Is the table's time up, with no partition of it known to stay? */
bool
ttl_is_due(const TtlTable *table, TimestampTz as_of)
{
	return table->expires_at != DT_NOEND && table->expires_at <= as_of && !table->occupied;
}

/* The table stays for this reason, and so its parent stays too. */
void
ttl_keep(TtlTable *table, Reason reason)
{
	table->reason = reason;
	if (table->parent != NULL)
		table->parent->occupied = true;
}

/*
 * Count the rows that dropping it would destroy.  A foreign table has none: they stay on its
 * server.
 */
void
ttl_count(TtlTable *table)
{
	table->rows = 0;
	if (get_rel_relkind(table->relid) == RELKIND_RELATION && relation_is_callers(table->relid))
		table->rows = statement_int(
			NULL, psprintf("SELECT count(*) FROM ONLY %s", sql_relation(table->relid)));
}

static void
search_rows(void *arg)
{
	Search *search = arg;

	search->found = statement_rows(NULL, search->sql)->count > 0;
}

/*
 * Does the hold keep the table from being dropped?  Even an empty table is kept by a hold that has
 * no condition, whose condition fails, or that is enforced on it.
 */
static bool
is_held_by(const Rule *rule, Hold *hold, const TtlTable *table)
{
	Rule scratch = {.terms = rule->terms};
	List *tests = NIL;
	char *held = holds_bind(&scratch, list_make1(hold), table->relid, &tests, &(char *){NULL});
	Search search = {NULL, false};

	/* A hold on one of its partitions keeps that partition, and thereby this table. */
	if (!relation_is_within(table->relid, hold->relid))
		return false;
	if (hold->enforce && hold->relid == table->relid)
		return true;
	if (tests == NIL || table->partitioned)
		return tests == NIL;
	search.sql =
		psprintf("SELECT FROM ONLY %s t WHERE %s LIMIT 1", sql_relation(table->relid), held);
	return attempt_unless_locked(search_rows, &search) != NULL || search.found;
}

/* The first of "holds" that keeps the table, or NULL. */
static const Hold *
find_hold(const Rule *rule, const List *holds, const TtlTable *table)
{
	ListCell *cell;

	foreach(cell, holds_on(holds, table->relid))
	{
		if (is_held_by(rule, lfirst(cell), table))
			return lfirst(cell);
	}
	return NULL;
}

static bool
has_forever_rows(const Rule *rule, const TtlTable *table)
{
	const char *forever = graph_root(rule->graph)->forever;

	return forever != NULL && !table->partitioned &&
		   statement_rows(NULL, psprintf("SELECT FROM ONLY %s t WHERE %s LIMIT 1",
										 sql_relation(table->relid), forever))
				   ->count > 0;
}

/*
 * The first object for whose sake DROP TABLE would ask for CASCADE, or NULL: one that depends on
 * the table, or on something that goes with it, such as its row type or its sequence.
 */
static char *
find_dependent(Oid relid)
{
	Rows *found = catalog_query(
		"WITH RECURSIVE going (class, id) AS (SELECT 'pg_class'::regclass::oid, $1 UNION "
		"SELECT d.classid, d.objid FROM going, " DEPENDENTS
		" WHERE deptype IN ('a', 'i', 'P', 'S')) "
		"SELECT coalesce((SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) "
		"FROM pg_rewrite r WHERE d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND "
		"ev_type = '1'), pg_describe_object(d.classid, d.objid, d.objsubid)) "
		"FROM going, " DEPENDENTS
		" WHERE deptype = 'n' AND (d.classid, d.objid) NOT IN (TABLE going) "
		"ORDER BY id <> $1, 1 LIMIT 1",
		"o", relid);

	return found->count > 0 ? rows_text(found, 0, 0) : NULL;
}

/* Why the policy may not drop it at all, or NULL. */
static char *
find_refusal(Oid relid)
{
	Oid extension = getExtensionOfObject(RelationRelationId, relid);

	if (OidIsValid(extension))
		return psprintf("it belongs to extension %s", get_extension_name(extension));
	if (!relation_is_callers(relid))
		return psprintf("it has another owner, %s",
						GetUserNameFromId(relation_owner(relid), false));
	return NULL;
}

/*
 * Decide whether a table whose time is up may be dropped, and set its reason and obstacle.  "holds"
 * are the holds in force.
 */
void
ttl_judge(const Rule *rule, const List *holds, TtlTable *table)
{
	const Hold *hold = find_hold(rule, holds, table);
	char *dependent;

	table->obstacle = NULL;
	if (hold != NULL)
	{
		table->obstacle = psprintf("it is under a hold (hold " INT64_FORMAT ")", hold->id);
		ttl_keep(table, REASON_HOLD);
	}
	else if ((dependent = find_dependent(table->relid)) != NULL)
	{
		table->obstacle = psprintf("%s depends on it", dependent);
		ttl_keep(table, REASON_REFERENCED);
	}
	else if ((table->obstacle = find_refusal(table->relid)) != NULL)
		ttl_keep(table, REASON_REFUSED);
	else if (has_forever_rows(rule, table))
	{
		table->obstacle = "a forever override of another policy keeps rows of it";
		ttl_keep(table, REASON_HOLD);
	}
	else
		table->reason = REASON_EXPIRE_AFTER;
}

/* For a dry run or a preview: lock any table as a reader would, judge it and count its rows. */
void
ttl_foresee(const Rule *rule, const List *holds, TtlTable *table)
{
	LockRelationOid(table->relid, AccessShareLock);
	if (get_rel_relkind(table->relid) == '\0')
		table->reason = REASON_CHANGED;
	else if (ttl_is_due(table, rule->terms.as_of))
		ttl_judge(rule, holds, table);
	else
		ttl_keep(table, REASON_NOT_EXPIRED);
	ttl_count(table);
}
