/*
 * Sending a request to query nodes, all at once, with retries and a deadline.
 */
#ifndef RETENTION_DELIVER_H
#define RETENTION_DELIVER_H

#include "overlap/node.h"
#include "overlap/route.h"
#include "overlap/stage.h"

/* On whose behalf a table's nodes are contacted, and how patiently. */
typedef struct Sender
{
	Oid relid;
	Oid role; /* whose user mappings to use */
	int retries;
	Deadline deadline;
} Sender;

typedef struct Answer
{
	QueryNode *node;
	char *failure;	/* the last reason; NULL if the node acknowledged */
	char *uncopied; /* the detail of ERRCODE_NO_LATER_COPY, or NULL */
	bool reached;	/* the request may have taken effect */
} Answer;

extern Request *request_create(RequestKind kind, const List *members);
extern List *deliver(const Sender *sender, const List *nodes, const Request *request);
extern char *answers_failures(const List *answers);
extern List *answers_reached(const List *answers);

#endif
