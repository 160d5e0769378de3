/*
 * Reading the private tables as DDL reads the system catalogs.
 */
#include "postgres.h"

#include "metadata/latest.h"
#include "metadata/private.h"

/* Run "body" so that catalog_query() sees all that is committed, whatever the isolation level. */
void
on_latest(void (*body)(void *arg), void *arg)
{
	bool previous = catalog_read_latest(true);

	PG_TRY();
	{
		body(arg);
	}
	PG_FINALLY();
	{
		(void) catalog_read_latest(previous);
	}
	PG_END_TRY();
}
