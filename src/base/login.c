/*
 * How a role connects to a foreign server of postgres_fdw.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/login.h"
#include "base/sqltext.h"

/*
 * The value of an option of a server, user mapping, foreign table or column; NULL if it is not set.
 * If the list has it twice, the last one counts.
 */
const char *
foreign_option(const List *options, const char *name)
{
	const char *value = NULL;
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			value = defGetString(lfirst(cell));
	}
	return value;
}

bool
foreign_flag(const List *options, const char *name, bool otherwise)
{
	const char *value = foreign_option(options, name);
	bool flag;

	return value != NULL && parse_bool(value, &flag) ? flag : otherwise;
}

static List *
login_options(const UserMapping *mapping)
{
	return list_concat_copy(GetForeignServer(mapping->serverid)->options, mapping->options);
}

static List *
libpq_keywords(void)
{
	PQconninfoOption *options = PQconndefaults();
	List *keywords = NIL;

	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("cannot list libpq's options"));
	for (PQconninfoOption *option = options; option->keyword != NULL; option++)
		keywords = lappend(keywords, pstrdup(option->keyword));
	PQconninfoFree(options);
	return keywords;
}

static int
count_items(const char *list)
{
	int count = 1;

	for (; list != NULL && *list != '\0'; list++)
		count += *list == ',';
	return count;
}

/*
 * Gather the libpq parameters of a user mapping.  As in postgres_fdw, only a superuser may connect
 * without a password, since that would borrow the identity of the server's process.
 */
Login *
login_create(const UserMapping *mapping)
{
	List *options = login_options(mapping);
	List *keywords = libpq_keywords();
	Login *login = palloc0(sizeof(Login));
	int count = 0;
	ListCell *cell;

	login->keywords = palloc0(sizeof(char *) * (list_length(options) + 3));
	login->values = palloc0(sizeof(char *) * (list_length(options) + 3));
	login->needs_password =
		!superuser_arg(mapping->userid) && foreign_flag(options, "password_required", true);
	if (login->needs_password && sql_or_else(foreign_option(options, "password"), "")[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg(LOGIN_NEEDS_PASSWORD));
	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (!strings_contain(keywords, option->defname))
			continue;
		login->keywords[count] = option->defname;
		login->values[count++] = defGetString(option);
	}
	login->hosts = Max(count_items(foreign_option(options, "host")),
					   count_items(foreign_option(options, "hostaddr")));
	login->connect_timeout =
		(int) strtol(sql_or_else(foreign_option(options, "connect_timeout"), "0"), NULL, 10);
	login->keywords[count] = "fallback_application_name";
	login->values[count++] = "retention";
	login->keywords[count] = "client_encoding";
	login->values[count] = GetDatabaseEncodingName();
	return login;
}

/* Put the first of several hosts last. */
void
login_rotate_hosts(Login *login)
{
	for (int i = 0; login->keywords[i] != NULL; i++)
	{
		const char *keyword = login->keywords[i];
		const char *list = login->values[i];
		const char *comma = strchr(list, ',');

		if (comma != NULL && (strcmp(keyword, "host") == 0 || strcmp(keyword, "hostaddr") == 0 ||
							  strcmp(keyword, "port") == 0))
			login->values[i] = psprintf("%s,%.*s", comma + 1, (int) (comma - list), list);
	}
}
