/*
 * Talking to another server through libpq, without blocking.
 */
#ifndef RETENTION_REMOTE_CONN_H
#define RETENTION_REMOTE_CONN_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"

#include "base/login.h"

typedef enum DialogState
{
	DIALOG_CONNECTING,
	DIALOG_READY, /* for dialog_send() */
	DIALOG_WAITING,
	DIALOG_OVER
} DialogState;

/* One connection, and one request.  Zeros are a closed one. */
typedef struct Dialog
{
	Login *login;
	DialogState state;
	PGconn *connection;
	PostgresPollingStatusType polling;
	TimestampTz started_at;
	int starts;
	PGresult *result; /* of the request's last statement */
	ErrorData *error; /* once it is over; never raised */
} Dialog;

extern void dialog_open(Dialog *dialog, Login *login);
extern void dialog_advance(Dialog *dialog);
extern void dialog_send(Dialog *dialog, const char *sql, int count, const char *const *values);
extern void dialog_close(Dialog *dialog);

extern List *dialog_query(Login *login, const char *sql, long milliseconds);

#endif
