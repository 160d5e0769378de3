/*
 * Keeping out of a publication FOR ALL TABLES until the extension is used.
 *
 * Such a publication includes the private tables, and one row of theirs stops every subscriber that
 * lacks the extension.  So nothing writes them of its own accord before a user's call has done so.
 */
#include "postgres.h"

#include "catalog/pg_publication.h"
#include "commands/extension.h"

#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/publication.h"

/* The tables that a first call can write.  The audit remembers calls whose rows are gone. */
static const char *const first_written[] = {"policy",	  "hold", "schema_ttl",	   "overlap",
											"query_node", "mask", "received_mask", "audit"};

static bool
extension_is_used(void)
{
	List *queries = NIL;

	for (size_t i = 0; i < lengthof(first_written); i++)
		queries = lappend(queries, psprintf("SELECT FROM _retention.%s", first_written[i]));
	return catalog_query(psprintf("%s LIMIT 1", strings_join(queries, " UNION ALL ")), "")->count >
		   0;
}

/* For DDL and the worker: must the private tables stay as they are? */
bool
publication_forbids_writes(void)
{
	return !creating_extension && GetAllTablesPublications() != NIL && extension_fits_library() &&
		   !extension_is_used();
}

/* Warn if an insert into this private table is the first that subscribers will be sent. */
void
publication_warn_of_first_use(const char *table)
{
	for (size_t i = 0; i < lengthof(first_written); i++)
	{
		if (strcmp(table, first_written[i]) == 0 && publication_forbids_writes())
			ereport(WARNING,
					errmsg("a publication FOR ALL TABLES now sends rows of the private tables of "
						   "retention"),
					errdetail("A subscriber that lacks the extension stops until it has it."),
					errhint("Run CREATE EXTENSION retention on each subscriber."));
	}
}
