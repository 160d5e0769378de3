/*
 * Talking to another server through libpq, without blocking.
 *
 * postgres_fdw reads and writes tables only, so any other request needs a connection of its own.
 */
#include "postgres.h"

#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/remote_conn.h"
#include "base/sqltext.h"

/* Join the lines of one of libpq's messages. */
static char *
one_line(const char *message)
{
	char *line = string_trim(message);
	char *end = line;

	for (const char *c = line; *c != '\0'; c++)
	{
		if (*c != '\t')
			*end++ = *c == '\n' ? ' ' : *c;
	}
	*end = '\0';
	return line;
}

static void
fail(RemoteConn *conn, int code, const char *message)
{
	conn->error = palloc0(sizeof(ErrorData));
	conn->error->sqlerrcode = code;
	conn->error->message = one_line(message);
	conn->state = REMOTE_CONN_OVER;
}

static void
fail_connection(RemoteConn *conn)
{
	fail(conn, ERRCODE_CONNECTION_FAILURE, PQerrorMessage(conn->connection));
}

static char *
result_field(const PGresult *result, int field)
{
	const char *value = PQresultErrorField(result, field);

	return value != NULL ? one_line(value) : NULL;
}

static void
fail_request(RemoteConn *conn)
{
	const char *code = result_field(conn->result, PG_DIAG_SQLSTATE);
	const char *message = result_field(conn->result, PG_DIAG_MESSAGE_PRIMARY);

	if (code == NULL || strlen(code) != 5 || message == NULL)
	{
		fail_connection(conn);
		return;
	}
	fail(conn, MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]), message);
	conn->error->detail = result_field(conn->result, PG_DIAG_MESSAGE_DETAIL);
	conn->error->hint = result_field(conn->result, PG_DIAG_MESSAGE_HINT);
}

static void
start_connecting(RemoteConn *conn)
{
	const Login *login = conn->login;

	conn->polling = PGRES_POLLING_WRITING;
	conn->started_at = GetCurrentTimestamp();
	conn->starts++;
	PQfinish(conn->connection);
	conn->connection = PQconnectStartParams(login->keywords, login->values, false);
	if (PQstatus(conn->connection) == CONNECTION_BAD)
		fail_connection(conn);
}

/*
 * Enforce connect_timeout, which libpq does not do for a nonblocking connection.  It cannot be told
 * to try the next host either, so this connects anew with the hosts rotated.
 */
static void
check_connect_timeout(RemoteConn *conn)
{
	Login *login = conn->login;

	if (login->connect_timeout <= 0 ||
		GetCurrentTimestamp() < conn->started_at + login->connect_timeout * USECS_PER_SEC)
		return;
	login_rotate_hosts(login);
	if (conn->starts < login->hosts)
		start_connecting(conn);
	else
		fail(conn, ERRCODE_CONNECTION_FAILURE, "timed out connecting");
}

/* Start connecting.  An abort does not close the connection, so the caller always must. */
void
remote_conn_open(RemoteConn *conn, Login *login)
{
	*conn = (RemoteConn){.login = login, .state = REMOTE_CONN_CONNECTING};
	start_connecting(conn);
}

void
remote_conn_close(RemoteConn *conn)
{
	PQclear(conn->result);
	PQfinish(conn->connection);
	*conn = (RemoteConn){0};
}

static void
continue_connecting(RemoteConn *conn)
{
	int event = conn->polling == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;

	if ((WaitLatchOrSocket(NULL, event | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						   PQsocket(conn->connection), 0, PG_WAIT_EXTENSION) &
		 event) == 0)
	{
		check_connect_timeout(conn);
		return;
	}
	conn->polling = PQconnectPoll(conn->connection);
	if (conn->polling == PGRES_POLLING_FAILED)
		fail_connection(conn);
	if (conn->polling != PGRES_POLLING_OK)
		return;
	if (conn->login->needs_password && !PQconnectionUsedPassword(conn->connection))
		fail(conn, ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED, LOGIN_NEEDS_PASSWORD);
	else
		conn->state = REMOTE_CONN_READY;
}

static void
continue_waiting(RemoteConn *conn)
{
	if (PQflush(conn->connection) < 0 || !PQconsumeInput(conn->connection))
		fail_connection(conn);
	while (conn->state == REMOTE_CONN_WAITING && !PQisBusy(conn->connection))
	{
		PGresult *result = PQgetResult(conn->connection);

		if (result == NULL)
		{
			conn->state = REMOTE_CONN_OVER;
			return;
		}
		PQclear(conn->result);
		conn->result = result;
		if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
			fail_request(conn);
	}
}

/* Go on connecting, or reading the answer, as far as is possible without waiting. */
void
remote_conn_advance(RemoteConn *conn)
{
	if (conn->state == REMOTE_CONN_CONNECTING)
		continue_connecting(conn);
	else if (conn->state == REMOTE_CONN_WAITING)
		continue_waiting(conn);
}

/* Send the request.  Without parameters, "sql" may be several statements. */
void
remote_conn_send(RemoteConn *conn, const char *sql, int count, const char *const *values)
{
	PGconn *connection = conn->connection;

	conn->state = REMOTE_CONN_WAITING;
	if (PQsetnonblocking(connection, true) != 0 ||
		!(count > 0 ? PQsendQueryParams(connection, sql, count, NULL, values, NULL, NULL, 0)
					: PQsendQuery(connection, sql)))
		fail_connection(conn);
}
