/*
 * Sending a request to all query nodes at once, with retries and a deadline.
 *
 * No remote call blocks, so a node that hangs does not delay the others.  When time runs out no
 * cancel is sent, because sending one can block.  None is needed: the node knows the deadline too,
 * and it rejects a late request whose generation number is lower than one that it has seen.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/remote_conn.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "overlap/deliver.h"
#include "overlap/reroute.h"

#define FIRST_RETRY_MS 250
#define LONGEST_RETRY_MS 5000
#define REPLY_MARGIN_MS 500 /* a node gives up this much earlier, so that its reason arrives */
#define HEAD_START_MS 250	/* for remote calls to get under way before the local one blocks */

typedef enum CallState
{
	CALL_IDLE, /* before an attempt */
	CALL_CONNECTING,
	CALL_WAITING,
	CALL_OVER
} CallState;

typedef struct Call
{
	Answer answer;
	const Sender *sender;
	Login *login; /* NULL for the local node */
	CallState state;
	int attempts;
	Deadline next_attempt;

	RemoteConn conn;
	bool reached_before; /* by an earlier attempt */
} Call;

typedef struct Delivery
{
	const Sender *sender;
	const Request *request;
	char *members; /* as an array literal */
	long wait;	   /* milliseconds, in all */
	List *calls;
} Delivery;

/*
 * Make a request with the next generation number.  The number is at least the time in microseconds,
 * so it still rises after the data node has been rebuilt.
 */
Request *
request_create(RequestKind kind, const List *members)
{
	Request *request = palloc(sizeof(Request));

	request->kind = kind;
	request->texts = members_texts(members);
	request->generation =
		rows_int(catalog_query("SELECT setval('_retention.mask_generation',"
							   " greatest(nextval('_retention.mask_generation'),"
							   "  (extract(epoch FROM clock_timestamp()) * 1000000)::bigint))",
							   ""),
				 0, 0);
	return request;
}

/*
 * Is this an error that a retry would only repeat?  A node raises all of these before it commits
 * anything.
 */
static bool
is_refusal(int code)
{
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
		case ERRCODE_SQL_ROUTINE_EXCEPTION:
			return true;
		default:
			return code == ERRCODE_NO_LATER_COPY ||
				   code == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE ||
				   code == ERRCODE_READ_ONLY_SQL_TRANSACTION;
	}
}

static void
hang_up(Call *call)
{
	remote_conn_close(&call->conn);
	call->state = CALL_OVER;
}

static void
succeed(Call *call)
{
	call->answer.failure = NULL;
	hang_up(call);
}

static void
refuse(Call *call, const char *reason)
{
	call->answer.failure = psprintf("forbidden: %s", reason);
	call->answer.reached = call->reached_before;
	hang_up(call);
}

/*
 * Record a failed attempt, and schedule a retry if there is time for one.  The pause doubles each
 * time, but stays short enough for all retries to fit before the deadline.
 */
static void
fail(const Delivery *delivery, Call *call, const char *reason)
{
	int64 pause = Min((int64) FIRST_RETRY_MS << Min(call->attempts - 1, 8), LONGEST_RETRY_MS);

	call->answer.failure = pstrdup(reason);
	if (call->attempts > 1)
		call->answer.failure = psprintf("%s (%d attempts)", call->answer.failure, call->attempts);
	hang_up(call);
	pause = Min(pause, delivery->wait / ((int64) delivery->sender->retries + 1));
	if (call->attempts <= delivery->sender->retries &&
		pause + Min(delivery->wait / 5, REPLY_MARGIN_MS) <
			deadline_left(&delivery->sender->deadline))
	{
		call->state = CALL_IDLE;
		call->next_attempt = deadline_in(pause);
	}
}

static void
conclude(const Delivery *delivery, Call *call, const ErrorData *error)
{
	if (error != NULL && error->sqlerrcode == ERRCODE_NO_LATER_COPY && error->detail != NULL)
		call->answer.uncopied = pstrdup(error->detail);
	if (error == NULL)
		succeed(call);
	else if (is_refusal(error->sqlerrcode))
		refuse(call, error_text(error));
	else
		fail(delivery, call, error_text(error));
}

static void
begin_attempt(Call *call)
{
	call->attempts++;
	call->reached_before = call->answer.reached;
}

static void
send_request(const Delivery *delivery, Call *call)
{
	long left = deadline_left(&delivery->sender->deadline);
	const char *values[] = {call->answer.node->source,
							call->answer.node->column,
							request_names[delivery->request->kind],
							delivery->members,
							psprintf(INT64_FORMAT, delivery->request->generation),
							psprintf("%ld", left - Min(left / 5, REPLY_MARGIN_MS))};

	call->answer.reached = true;
	call->state = CALL_WAITING;
	remote_conn_send(&call->conn, "CALL _retention.receive_request($1, $2, $3, $4, $5, $6)",
					 lengthof(values), values);
}

static void
continue_call(const Delivery *delivery, Call *call)
{
	RemoteConn *conn = &call->conn;

	remote_conn_advance(conn);
	if (conn->state == REMOTE_CONN_READY)
		send_request(delivery, call);
	if (conn->state != REMOTE_CONN_OVER)
		return;
	if (conn->error != NULL && conn->error->sqlerrcode == ERRCODE_INVALID_SCHEMA_NAME)
		conn->error->hint = pstrdup("The query node needs CREATE EXTENSION retention.");
	conclude(delivery, call, conn->error);
}

/* Take each remote call as far as it goes without waiting. */
static void
advance_remote_calls(void *arg)
{
	const Delivery *delivery = arg;
	ListCell *cell;

	foreach(cell, delivery->calls)
	{
		Call *call = lfirst(cell);

		if (call->login == NULL)
			continue;
		if (call->state == CALL_IDLE && deadline_left(&call->next_attempt) == 0)
		{
			begin_attempt(call);
			call->state = CALL_CONNECTING;
			remote_conn_open(&call->conn, call->login);
		}
		if (call->state == CALL_CONNECTING || call->state == CALL_WAITING)
			continue_call(delivery, call);
	}
}

static bool
any_call_is(const Delivery *delivery, CallState state)
{
	ListCell *cell;

	foreach(cell, delivery->calls)
	{
		if (((Call *) lfirst(cell))->state == state)
			return true;
	}
	return false;
}

/*
 * Run the request for the node "local".  This blocks, so remote calls get a head start, and they
 * advance whenever this one pauses.
 */
static void
advance_local_call(const Delivery *delivery, const Deadline *deadline)
{
	ListCell *cell;

	if (any_call_is(delivery, CALL_CONNECTING) &&
		delivery->wait - deadline_left(deadline) < Min(delivery->wait / 4, HEAD_START_MS))
		return;
	foreach(cell, delivery->calls)
	{
		Call *call = lfirst(cell);

		if (call->login != NULL || call->state != CALL_IDLE ||
			deadline_left(&call->next_attempt) > 0)
			continue;
		begin_attempt(call);
		call->answer.reached = true;
		conclude(delivery, call,
				 reroute_request(delivery->sender->relid, call->answer.node->column,
								 delivery->request, deadline));
	}
}

static void
run_calls(Delivery *delivery)
{
	Deadline deadline = {delivery->sender->deadline.at, advance_remote_calls, delivery};
	ListCell *cell;

	do
	{
		advance_remote_calls(delivery);
		advance_local_call(delivery, &deadline);
	} while ((any_call_is(delivery, CALL_IDLE) || any_call_is(delivery, CALL_CONNECTING) ||
			  any_call_is(delivery, CALL_WAITING)) &&
			 deadline_pause(&deadline));

	foreach(cell, delivery->calls)
	{
		Call *call = lfirst(cell);

		if (call->state == CALL_WAITING)
			continue_call(delivery, call);
		if (call->state == CALL_CONNECTING)
			fail(delivery, call, "timed out connecting");
		else if (call->state == CALL_WAITING)
			fail(delivery, call, "timed out waiting for its answer");
	}
}

static void
look_up_login(void *arg)
{
	Call *call = arg;

	call->login = node_login(call->answer.node->name, call->sender->role, call->sender->relid);
}

static Call *
call_create(const Sender *sender, QueryNode *node)
{
	Call *call = palloc0(sizeof(Call));
	ErrorData *error = NULL;

	call->answer = (Answer){.node = node, .failure = pstrdup("timed out before its turn")};
	call->sender = sender;
	call->next_attempt = deadline_in(0);
	if (node->source != NULL)
		error = attempt(look_up_login, call);
	if (error != NULL)
		refuse(call, error_text(error));
	return call;
}

/*
 * Send the request, and return an Answer for each node.  If the local node is among them, this
 * commits, as stage.h describes.
 */
List *
deliver(const Sender *sender, const List *nodes, const Request *request)
{
	Delivery delivery = {sender, request, members_array_text(request->texts),
						 deadline_left(&sender->deadline), NIL};
	List *answers = NIL;
	ListCell *cell;

	foreach(cell, nodes)
		delivery.calls = lappend(delivery.calls, call_create(sender, lfirst(cell)));
	PG_TRY();
	{
		run_calls(&delivery);
	}
	PG_FINALLY();
	{
		for (int i = 0; i < list_length(delivery.calls); i++)
			hang_up(list_nth(delivery.calls, i));
	}
	PG_END_TRY();
	for (int i = 0; i < list_length(delivery.calls); i++)
		answers = lappend(answers, &((Call *) list_nth(delivery.calls, i))->answer);
	return answers;
}

/* Each failed node with its reason, for a message.  NULL if every node acknowledged. */
char *
answers_failures(const List *answers)
{
	List *failures = NIL;
	ListCell *cell;

	foreach(cell, answers)
	{
		Answer *answer = lfirst(cell);

		if (answer->failure != NULL)
			failures = lappend(
				failures, psprintf("query node \"%s\": %s", answer->node->name, answer->failure));
	}
	return failures != NIL ? strings_join(failures, "; ") : NULL;
}

/* The nodes at which the request may have taken effect. */
List *
answers_reached(const List *answers)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, answers)
	{
		Answer *answer = lfirst(cell);

		if (answer->reached)
			nodes = lappend(nodes, answer->node);
	}
	return nodes;
}
