/*
 * The clocks of table TTLs.
 *
 * A clock holds only the time at which its table came under the policy.  The planner adds what a
 * leaf's bounds say.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "metadata/clock.h"
#include "metadata/private.h"

struct Clocks
{
	Rows *rows; /* in order of table */
};

/* The policy's clock for one table, or with InvalidOid all its clocks. */
Clocks *
clocks_load(const char *policy, Oid relid)
{
	Clocks *clocks = palloc(sizeof(Clocks));

	clocks->rows = catalog_query(
		"SELECT relation::oid::bigint, started_at FROM _retention.clock WHERE policy = $1 AND "
		"($2 IS NULL OR relation = $2) ORDER BY 1",
		"to", policy, relid);
	return clocks;
}

/* NO_TIME if the table has no clock. */
TimestampTz
clock_started_at(const Clocks *clocks, Oid relid)
{
	int row = rows_search(clocks->rows, relid);

	return row >= 0 ? rows_int(clocks->rows, row, 1) : NO_TIME;
}

/* Start, at one instant, the clocks that are not running yet. */
void
clocks_start(const char *policy, const List *relids)
{
	if (relids != NIL)
		catalog_query("INSERT INTO _retention.clock SELECT $1, unnest($2), $3 "
					  "ON CONFLICT DO NOTHING",
					  "tOz", policy, relids, GetCurrentTimestamp());
}

/* Start the tables' clocks afresh in the TTLs of "parents", which they have just joined. */
void
clocks_restart(const List *parents, const List *relids)
{
	catalog_query("INSERT INTO _retention.clock SELECT name, unnest($2), $3 FROM _retention.policy "
				  "WHERE relation = ANY ($1) AND action = 'drop' "
				  "ON CONFLICT (relation, policy) DO UPDATE SET started_at = $3",
				  "OOz", parents, relids, GetCurrentTimestamp());
}

/* Remove the tables' clocks from the TTLs of "parents", which they have just left. */
void
clocks_stop(const List *parents, const List *relids)
{
	catalog_query("DELETE FROM _retention.clock c USING _retention.policy p "
				  "WHERE p.relation = ANY ($1) AND c.policy = p.name AND c.relation = ANY ($2)",
				  "OO", parents, relids);
}

/* Say whether the policy on this table stems from its schema's TTL. */
void
clock_set_from_schema(const char *policy, Oid relid, bool from_schema)
{
	catalog_query("UPDATE _retention.clock SET from_schema = $3 "
				  "WHERE policy = $1 AND relation = $2 AND from_schema <> $3",
				  "tob", policy, relid, from_schema);
}

/* The name of the table's own TTL, or NULL. */
char *
ttl_name_of_table(Oid relid, bool only_from_schema)
{
	return rows_text(
		catalog_query("SELECT min(name) FROM _retention.policy p LEFT JOIN _retention.clock c "
					  "ON c.policy = p.name AND c.relation = p.relation "
					  "WHERE p.relation = $1 AND action = 'drop' AND (from_schema OR NOT $2)",
					  "ob", relid, only_from_schema),
		0, 0);
}
