/*
 * Telling every backend when what it has read of policies, holds and tables may be out of date.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "metadata/private.h"

static uint64 generation = 1;

/* Call after changing a policy or a hold: on commit, it moves every backend's generation. */
void
catalog_announce_change(void)
{
	CacheInvalidateRelcacheByRelid(private_relation("policy"));
}

static void
on_table_change(Datum arg, Oid relid)
{
	(void) arg;
	(void) relid;
	generation++;
}

static void
on_name_change(Datum arg, int cache, uint32 hash)
{
	(void) cache;
	(void) hash;
	on_table_change(arg, InvalidOid);
}

/*
 * A number that moves whenever a policy, a hold, a table or a name may have changed.  While it
 * stands still, what was read from the catalogs holds.
 */
uint64
catalog_generation(void)
{
	static bool watching = false;

	if (!watching)
	{
		CacheRegisterRelcacheCallback(on_table_change, (Datum) 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, on_name_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_name_change, (Datum) 0);
		CacheRegisterSyscacheCallback(TYPEOID, on_name_change, (Datum) 0);
		watching = true;
	}
	AcceptInvalidationMessages();
	return generation;
}
