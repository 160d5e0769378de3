/*
 * Stored holds.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/expression.h"
#include "base/relation.h"
#include "metadata/hold.h"
#include "metadata/hold_cascade.h"
#include "metadata/hold_reads.h"
#include "metadata/hold_sql.h"
#include "metadata/latest.h"
#include "metadata/private.h"

/* With joins, the planner would read the bindings of all holds to find those of one table. */
#define SELECT_HOLDS                                                                               \
	"SELECT id, relation, reason, condition, until, owner, search_path, time_zone, table_name, "   \
	"coalesce((SELECT fingerprint FROM _retention.hold_binding WHERE hold_id = id), "              \
	"CASE WHEN id NOT IN (SELECT hold_id FROM _retention.sound_hold WHERE hold_id = id) "          \
	"THEN '" FINGERPRINT_UNFIT "' END), "                                                          \
	"released_at IS NOT NULL, cascade, enforce, period::interval FROM _retention.hold "

/*
 * The holds that may read another table: those whose fingerprint names a table (as a bare OID) or a
 * function, and those without a fingerprint whose condition has a bracket.  Each of the two tests
 * has a partial index.
 */
#define MAY_READ_TABLES                                                                            \
	"id = ANY (ARRAY(SELECT hold_id FROM _retention.hold_binding "                                 \
	"WHERE fingerprint ~ '(^| )[0-9]+( |$)|[(]' UNION ALL SELECT id FROM _retention.hold "         \
	"WHERE released_at IS NULL AND strpos(condition, '(') > 0 AND "                                \
	"NOT EXISTS (SELECT FROM _retention.hold_binding WHERE hold_id = id)))"

typedef struct EnforcedRead
{
	EnforcedHolds which;
	List *holds;
} EnforcedRead;

static Hold *
read_hold(const Rows *rows, int i)
{
	Hold *hold = palloc0(sizeof(Hold));

	hold->id = rows_int(rows, i, 0);
	hold->relid = rows_oid(rows, i, 1);
	hold->reason = rows_text(rows, i, 2);
	hold->condition = rows_text(rows, i, 3);
	hold->until = rows_null(rows, i, 4) ? NO_TIME : rows_int(rows, i, 4);
	hold->owner = rows_oid(rows, i, 5);
	hold->search_path = rows_text(rows, i, 6);
	hold->time_zone = rows_text(rows, i, 7);
	hold->table_name = rows_text(rows, i, 8);
	hold->fingerprint = rows_text(rows, i, 9);
	hold->released = rows_bool(rows, i, 10);
	hold->cascade = rows_bool(rows, i, 11);
	hold->enforce = rows_bool(rows, i, 12);
	if (!rows_null(rows, i, 13))
		hold->period = DatumGetIntervalP(rows_datum(rows, i, 13, &(bool){false}));
	return hold;
}

#define IN_FORCE "WHERE " HOLD_IS_IN_FORCE " "

static List *
read_holds(const Rows *rows)
{
	List *holds = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		if (get_rel_relkind(rows_oid(rows, i, 1)) != '\0')
			holds = lappend(holds, read_hold(rows, i));
	}
	return holds;
}

/* The holds that those in force imply, on the tables that they read or cascade to. */
static List *
implied_holds(void)
{
	return list_concat(holds_on_tables_read(read_holds(catalog_query(
						   SELECT_HOLDS IN_FORCE "AND " MAY_READ_TABLES " ORDER BY id", ""))),
					   holds_cascaded(read_holds(
						   catalog_query(SELECT_HOLDS IN_FORCE "AND cascade ORDER BY id", ""))));
}

static void
read_enforced(void *arg)
{
	EnforcedRead *read = arg;
	EnforcedHolds which = read->which;
	List *holds = read_holds(
		which == ENFORCED_ALL
			? catalog_query(SELECT_HOLDS IN_FORCE "AND enforce ORDER BY id", "")
			: catalog_query(
				  SELECT_HOLDS
				  "WHERE id = ANY (ARRAY(SELECT min(id) FROM _retention.hold " IN_FORCE
				  "AND enforce AND ($1 OR id IN (SELECT hold_id FROM _retention.hold_binding)) "
				  "GROUP BY relation::oid, cascade)) ORDER BY id",
				  "b", which == ENFORCED_TABLES));

	read->holds = list_concat(holds, holds_cascaded(holds));
}

/*
 * The enforced holds in force, with their cascades.  It sees all that are committed, at any
 * isolation level.
 */
List *
holds_enforced(EnforcedHolds which)
{
	EnforcedRead read = {.which = which};

	on_latest(read_enforced, &read);
	return read.holds;
}

/* Every hold that binds now, by the real clock, and those that they imply. */
List *
holds_in_force(void)
{
	return list_concat(read_holds(catalog_query(SELECT_HOLDS IN_FORCE "ORDER BY id", "")),
					   implied_holds());
}

bool
holds_exist(void)
{
	return catalog_query("SELECT FROM _retention.hold WHERE released_at IS NULL LIMIT 1", "")
			   ->count > 0;
}

/* The table, and those that share rows with it. */
static List *
relatives_of(Oid relid)
{
	List *relatives = relation_line(relid);
	ListCell *cell;

	/* A partition has one parent, but an inheritance child may have others. */
	foreach(cell,
			get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE ? relation_family(relid) : NIL)
		relatives = list_concat_unique_oid(relatives, relation_ancestors(lfirst_oid(cell)));
	return relatives;
}

/* The holds in force that may cover rows of the table. */
List *
holds_of(Oid relid)
{
	return list_concat(
		read_holds(catalog_query(SELECT_HOLDS IN_FORCE "AND relation::oid = ANY ($1) ORDER BY id",
								 "O", relatives_of(relid))),
		holds_on(implied_holds(), relid));
}

/* Those of "holds" that may cover rows of the table. */
List *
holds_on(const List *holds, Oid relid)
{
	List *relatives = holds != NIL ? relatives_of(relid) : NIL;
	List *found = NIL;
	ListCell *cell;

	foreach(cell, holds)
	{
		if (list_member_oid(relatives, ((Hold *) lfirst(cell))->relid))
			found = lappend(found, lfirst(cell));
	}
	return found;
}

/* The hold with this id, even if it is released; or NULL. */
Hold *
hold_find(int64 id)
{
	Rows *rows = catalog_query(SELECT_HOLDS "WHERE id = $1", "i", id);

	return rows->count > 0 ? read_hold(rows, 0) : NULL;
}

/*
 * The id of an unreleased hold with the same terms, or 0.  A NULL time_zone matches any.  The query
 * is written so that hold_terms_idx is the only index that it can use.
 */
int64
hold_find_same(const Hold *hold)
{
	return rows_int(
		catalog_query(
			"SELECT min(id) FROM _retention.hold WHERE "
			"hashtextextended(reason || coalesce(condition, ''), relation::oid::bigint) = "
			"hashtextextended($2 || coalesce($3, ''), $1::bigint) AND "
			"relation::oid::bigint = $1::bigint AND released_at IS NULL AND reason = $2 AND "
			"condition IS NOT DISTINCT FROM $3 AND until IS NOT DISTINCT FROM $4 AND "
			"cascade = $5 AND enforce = $6 AND ($3 IS NULL OR $7 IS NULL OR time_zone = $7)",
			"ottzbbt", hold->relid, hold->reason, hold->condition, hold->until, hold->cascade,
			hold->enforce, hold->time_zone),
		0, 0);
}

/*
 * Lock and return the table's longest minimum period whose condition begins with "start"; NULL if
 * there is none.
 */
Hold *
hold_find_period(Oid relid, const char *start)
{
	Rows *rows =
		catalog_query(SELECT_HOLDS IN_FORCE
					  "AND relation = $1 AND period IS NOT NULL AND starts_with(condition, $2) "
					  "ORDER BY period::interval DESC LIMIT 1 FOR UPDATE OF hold",
					  "ot", relid, start);

	return rows->count > 0 ? read_hold(rows, 0) : NULL;
}

/* Store a minimum period's new terms.  The caller has the same duties as for hold_insert(). */
void
hold_update(const Hold *hold)
{
	catalog_query(
		"UPDATE _retention.hold SET reason = $2, condition = $3, period = $4, enforce = $5, "
		"search_path = $6, table_name = $7 WHERE id = $1",
		"ittpbtt", hold->id, hold->reason, hold->condition, hold->period, hold->enforce,
		hold->search_path, hold->table_name);
}

/*
 * Store a new hold, and return its id.  The caller holds lock_for_placing_hold(), and calls
 * hold_approve() next.
 */
int64
hold_insert(const Hold *hold)
{
	return rows_int(
		catalog_query(
			"INSERT INTO _retention.hold (relation, reason, condition, until, owner, "
			"search_path, time_zone, table_name, placed_by, placed_at, cascade, enforce, period) "
			"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, clock_timestamp(), $10, $11, $12) RETURNING id",
			"ottzottttbbp", hold->relid, hold->reason, hold->condition, hold->until, hold->owner,
			hold->search_path, hold->time_zone, hold->table_name,
			GetUserNameFromId(GetUserId(), false), hold->cascade, hold->enforce, hold->period),
		0, 0);
}

/* Store the hold's owner and fingerprint, and tell other backends of the change. */
void
hold_approve(const Hold *hold)
{
	catalog_query("WITH h AS (UPDATE _retention.hold SET owner = $2 WHERE id = $1), "
				  "s AS (INSERT INTO _retention.sound_hold VALUES ($1) ON CONFLICT DO NOTHING) "
				  "INSERT INTO _retention.hold_binding VALUES ($1, $3) "
				  "ON CONFLICT (hold_id) DO UPDATE SET fingerprint = $3",
				  "iot", hold->id, hold->owner, hold->fingerprint);
	catalog_announce_change();
}

void
hold_release(int64 id)
{
	catalog_query("WITH b AS (DELETE FROM _retention.hold_binding WHERE hold_id = $1), "
				  "s AS (DELETE FROM _retention.sound_hold WHERE hold_id = $1) "
				  "UPDATE _retention.hold SET released_at = clock_timestamp() WHERE id = $1",
				  "i", id);
	catalog_announce_change();
}
