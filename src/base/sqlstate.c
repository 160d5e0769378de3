/*
 * Naming an error without quoting it.  Its message may hold values from a table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"

#include "base/sqlstate.h"

/*
 * The name of an SQLSTATE, or NULL.  The server has no function for that, so this reads the
 * errcodes.txt that it installs.
 */
static char *
condition_name(const char *sqlstate)
{
	char share[MAXPGPATH];
	char line[256];
	char name[128];
	char *found = NULL;
	FILE *file;

	get_share_path(my_exec_path, share);
	file = AllocateFile(psprintf("%s/errcodes.txt", share), "r");
	if (file == NULL)
		return NULL;
	while (found == NULL && fgets(line, sizeof(line), file) != NULL)
	{
		if (strncmp(line, sqlstate, strlen(sqlstate)) == 0 &&
			sscanf(line, "%*s %*s %*s %127s", name) == 1)
			found = pstrdup(name);
	}
	FreeFile(file);
	return found;
}

/* As in "SQLSTATE 22012 (division_by_zero)". */
char *
sqlstate_text(int sqlerrcode)
{
	char *sqlstate = pstrdup(unpack_sql_state(sqlerrcode));
	char *name = condition_name(sqlstate);

	return name != NULL ? psprintf("SQLSTATE %s (%s)", sqlstate, name)
						: psprintf("SQLSTATE %s", sqlstate);
}
