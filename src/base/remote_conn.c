/*
 * Talking to another server through libpq, without blocking.
 *
 * postgres_fdw reads and writes tables only, so any other request needs a connection of its own.
 */
#include "postgres.h"

#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/process.h"
#include "base/remote_conn.h"
#include "base/sqltext.h"

/* libpq's messages run over several lines. */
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
fail(Dialog *dialog, int code, const char *message)
{
	dialog->error = palloc0(sizeof(ErrorData));
	dialog->error->sqlerrcode = code;
	dialog->error->message = one_line(message);
	dialog->state = DIALOG_OVER;
}

static void
fail_connection(Dialog *dialog)
{
	fail(dialog, ERRCODE_CONNECTION_FAILURE, PQerrorMessage(dialog->connection));
}

static char *
result_field(const PGresult *result, int field)
{
	const char *value = PQresultErrorField(result, field);

	return value != NULL ? one_line(value) : NULL;
}

static void
fail_request(Dialog *dialog)
{
	const char *code = result_field(dialog->result, PG_DIAG_SQLSTATE);
	const char *message = result_field(dialog->result, PG_DIAG_MESSAGE_PRIMARY);

	if (code == NULL || strlen(code) != 5 || message == NULL)
	{
		fail_connection(dialog);
		return;
	}
	fail(dialog, MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]), message);
	dialog->error->detail = result_field(dialog->result, PG_DIAG_MESSAGE_DETAIL);
	dialog->error->hint = result_field(dialog->result, PG_DIAG_MESSAGE_HINT);
}

static void
start_connecting(Dialog *dialog)
{
	const Login *login = dialog->login;

	dialog->polling = PGRES_POLLING_WRITING;
	dialog->started_at = GetCurrentTimestamp();
	dialog->starts++;
	PQfinish(dialog->connection);
	dialog->connection = PQconnectStartParams(login->keywords, login->values, false);
	if (PQstatus(dialog->connection) == CONNECTION_BAD)
		fail_connection(dialog);
}

/* Without blocking, libpq does not time out, and cannot be told to try the next host. */
static void
check_connect_timeout(Dialog *dialog)
{
	Login *login = dialog->login;

	if (login->connect_timeout <= 0 ||
		GetCurrentTimestamp() < dialog->started_at + login->connect_timeout * USECS_PER_SEC)
		return;
	login_rotate_hosts(login);
	if (dialog->starts < login->hosts)
		start_connecting(dialog);
	else
		fail(dialog, ERRCODE_CONNECTION_FAILURE, "timed out connecting");
}

/* No abort closes it: the caller must, whatever happens. */
void
dialog_open(Dialog *dialog, Login *login)
{
	*dialog = (Dialog){.login = login, .state = DIALOG_CONNECTING};
	start_connecting(dialog);
}

void
dialog_close(Dialog *dialog)
{
	PQclear(dialog->result);
	PQfinish(dialog->connection);
	*dialog = (Dialog){0};
}

static void
continue_connecting(Dialog *dialog)
{
	int event = dialog->polling == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;

	if ((WaitLatchOrSocket(NULL, event | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						   PQsocket(dialog->connection), 0, PG_WAIT_EXTENSION) &
		 event) == 0)
	{
		check_connect_timeout(dialog);
		return;
	}
	dialog->polling = PQconnectPoll(dialog->connection);
	if (dialog->polling == PGRES_POLLING_FAILED)
		fail_connection(dialog);
	if (dialog->polling != PGRES_POLLING_OK)
		return;
	if (dialog->login->needs_password && !PQconnectionUsedPassword(dialog->connection))
		fail(dialog, ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED, LOGIN_NEEDS_PASSWORD);
	else
		dialog->state = DIALOG_READY;
}

static void
continue_waiting(Dialog *dialog)
{
	if (PQflush(dialog->connection) < 0 || !PQconsumeInput(dialog->connection))
		fail_connection(dialog);
	while (dialog->state == DIALOG_WAITING && !PQisBusy(dialog->connection))
	{
		PGresult *result = PQgetResult(dialog->connection);

		if (result == NULL)
		{
			dialog->state = DIALOG_OVER;
			return;
		}
		PQclear(dialog->result);
		dialog->result = result;
		if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
			fail_request(dialog);
	}
}

/* Take it as far as it goes without waiting. */
void
dialog_advance(Dialog *dialog)
{
	if (dialog->state == DIALOG_CONNECTING)
		continue_connecting(dialog);
	else if (dialog->state == DIALOG_WAITING)
		continue_waiting(dialog);
}

/* Without parameters, "sql" may be several statements. */
void
dialog_send(Dialog *dialog, const char *sql, int count, const char *const *values)
{
	PGconn *connection = dialog->connection;

	dialog->state = DIALOG_WAITING;
	if (PQsetnonblocking(connection, true) != 0 ||
		!(count > 0 ? PQsendQueryParams(connection, sql, count, NULL, values, NULL, NULL, 0)
					: PQsendQuery(connection, sql)))
		fail_connection(dialog);
}

static List *
converse(Dialog *dialog, const char *sql, TimestampTz end)
{
	List *rows = NIL;

	for (dialog_advance(dialog); dialog->state != DIALOG_OVER; dialog_advance(dialog))
	{
		if (dialog->state == DIALOG_READY)
			dialog_send(dialog, sql, 0, NULL);
		else if (GetCurrentTimestamp() >= end)
			fail(dialog, ERRCODE_CONNECTION_FAILURE, "timed out");
		else
			process_doze(1);
	}
	if (dialog->error != NULL)
		ereport(ERROR, errcode(dialog->error->sqlerrcode), errmsg("%s", dialog->error->message));
	for (int i = 0; i < PQntuples(dialog->result); i++)
	{
		char **row = palloc(sizeof(char *) * PQnfields(dialog->result));

		for (int j = 0; j < PQnfields(dialog->result); j++)
			row[j] = pstrdup(PQgetvalue(dialog->result, i, j));
		rows = lappend(rows, row);
	}
	return rows;
}

/* Connect, and wait for the rows of a query, each an array of texts.  NULL is empty. */
List *
dialog_query(Login *login, const char *sql, long milliseconds)
{
	Dialog *dialog = palloc0(sizeof(Dialog));
	List *volatile rows = NIL;

	PG_TRY();
	{
		dialog_open(dialog, login);
		rows =
			converse(dialog, sql, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds));
	}
	PG_FINALLY();
	{
		dialog_close(dialog);
	}
	PG_END_TRY();
	return rows;
}
