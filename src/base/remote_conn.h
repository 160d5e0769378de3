/*
 * Talking to another server through libpq, without blocking.
 */
#ifndef RETENTION_REMOTE_CONN_H
#define RETENTION_REMOTE_CONN_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"

#include "base/login.h"

typedef enum RemoteConnState
{
	REMOTE_CONN_CONNECTING,
	REMOTE_CONN_READY, /* for remote_conn_send() */
	REMOTE_CONN_WAITING,
	REMOTE_CONN_OVER
} RemoteConnState;

/* One connection, and one request.  A zeroed struct is a closed connection. */
typedef struct RemoteConn
{
	Login *login;
	RemoteConnState state;
	PGconn *connection;
	PostgresPollingStatusType polling;
	TimestampTz started_at;
	int starts;
	PGresult *result; /* of the request's last statement */
	ErrorData *error; /* why it failed, or NULL; this module never raises it */
} RemoteConn;

extern void remote_conn_open(RemoteConn *conn, Login *login);
extern void remote_conn_advance(RemoteConn *conn);
extern void remote_conn_send(RemoteConn *conn, const char *sql, int count,
							 const char *const *values);
extern void remote_conn_close(RemoteConn *conn);

#endif
