/*
 * Reading the names of tables and roles from a dump.
 *
 * A restore may lack some: tables can be excluded, and roles are not part of a database's dump.
 * What belongs to a missing one is kept under an OID that names nothing, as if it had been dropped.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/sqltext.h"

/* Among the system's own OIDs, and no role's. */
#define NO_ROLE 1

#define FIRST_STAND_IN 0xF0000000

PG_FUNCTION_INFO_V1(retention_table_ref_in);
PG_FUNCTION_INFO_V1(retention_role_ref_in);

/* What was dropped before the dump is printed as its old OID, which means nothing here. */
static bool
is_number(const char *printed)
{
	return isdigit((unsigned char) printed[0]);
}

/* Each name gets its own, so that the rows stay distinct. */
static Oid
stand_in_for(const char *name)
{
	uint32 hash = hash_bytes((const unsigned char *) name, (int) strlen(name));

	while (get_rel_relkind(FIRST_STAND_IN | hash) != '\0')
		hash++;
	return FIRST_STAND_IN | hash;
}

Datum
retention_table_ref_in(PG_FUNCTION_ARGS)
{
	const char *printed = PG_GETARG_CSTRING(0);
	Oid relid = InvalidOid;

	if (strcmp(printed, "-") == 0)
		PG_RETURN_OID(InvalidOid);
	if (!is_number(printed))
		relid = RangeVarGetRelid(
			makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(printed))), NoLock,
			true);
	PG_RETURN_OID(OidIsValid(relid) ? relid : stand_in_for(printed));
}

Datum
retention_role_ref_in(PG_FUNCTION_ARGS)
{
	const char *printed = PG_GETARG_CSTRING(0);
	char *name = is_number(printed) ? NULL : string_as_identifier(printed);
	Oid role = name != NULL ? get_role_oid(name, true) : InvalidOid;

	PG_RETURN_OID(OidIsValid(role) ? role : NO_ROLE);
}
