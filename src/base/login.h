/*
 * How a role connects to a foreign server of postgres_fdw.
 */
#ifndef RETENTION_LOGIN_H
#define RETENTION_LOGIN_H

#include "foreign/foreign.h"

/* What libpq needs. */
typedef struct Login
{
	const char **keywords;
	const char **values;
	bool needs_password;
	int hosts;
	int connect_timeout; /* seconds for each host, or 0 */
} Login;

#define LOGIN_NEEDS_PASSWORD                                                                       \
	"password is required. A role that is not a superuser needs a password in its user "           \
	"mapping, and the other server must ask for it"

extern Login *login_create(const UserMapping *mapping);
extern void login_rotate_hosts(Login *login);
extern const char *foreign_option(const List *options, const char *name);
extern bool foreign_flag(const List *options, const char *name, bool otherwise);

#endif
