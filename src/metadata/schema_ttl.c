/*
 * The schemas whose new tables get a TTL.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "metadata/clock.h"
#include "metadata/private.h"

/* The TTL that a schema gives its new tables, or NULL. */
Interval *
schema_ttl_find(const char *schema)
{
	Rows *rows =
		catalog_query("SELECT ttl FROM _retention.schema_ttl WHERE schema = $1", "t", schema);
	bool isnull;

	return rows->count > 0 ? DatumGetIntervalP(rows_datum(rows, 0, 0, &isnull)) : NULL;
}

/* Store a schema's TTL, or remove it if "ttl" is NULL.  False if that changes nothing. */
bool
schema_ttl_save(const char *schema, const Interval *ttl)
{
	if (ttl == NULL)
		return catalog_query("DELETE FROM _retention.schema_ttl WHERE schema = $1", "t", schema)
				   ->processed > 0;
	return catalog_query(
			   "INSERT INTO _retention.schema_ttl AS s VALUES ($1, $2, clock_timestamp()) "
			   "ON CONFLICT (schema) DO UPDATE SET ttl = $2, set_at = excluded.set_at "
			   "WHERE s.ttl::text <> $2::text",
			   "tp", schema, ttl)
			   ->processed > 0;
}

void
schema_ttl_rename(const char *schema, const char *new_name)
{
	(void) schema_ttl_save(new_name, NULL);
	catalog_query("UPDATE _retention.schema_ttl SET schema = $2 WHERE schema = $1", "tt", schema,
				  new_name);
}
