/*
 * Choosing and storing the source that serves each member of an overlap.
 */
#ifndef RETENTION_ROUTE_H
#define RETENTION_ROUTE_H

#include "overlap/view.h"

/* What a data node asks of a query node. */
typedef enum RequestKind
{
	REQUEST_CHECK, /* would it accept a mask? */
	REQUEST_MASK,
	REQUEST_MASK_COPY, /* unless no other source has one of the members */
	REQUEST_UNMASK,
	REQUEST_LIFT,		/* unmask, without waiting for those who read by the old route */
	REQUEST_LIFT_STRAY, /* lift masks that the data node has no record of */
	REQUEST_CLEAR, /* the members are gone: forget their masks, but keep their routes elsewhere */
	REQUEST_HAND_OVER /* mask, unless a view has later sources and none of them has a member */
} RequestKind;

/* Refuses REQUEST_HAND_OVER.  The error's detail is those members, as the text of an array. */
#define ERRCODE_NO_LATER_COPY MAKE_SQLSTATE('5', '5', 'R', '0', '1')

typedef struct Request
{
	RequestKind kind;
	List *texts; /* of the members */
	int64 generation;
} Request;

typedef struct RouteChange
{
	Overlap *overlap;
	List *stale;	 /* the texts of the members whose routes go */
	List *members;	 /* the texts of those that get a new one */
	List *positions; /* and their sources, as an OID list */
} RouteChange;

extern bool request_masks(const Request *request);

/* These read the sources, as the view's owner.  They return NULL if no route needs to change. */
extern RouteChange *routes_plan_all(Overlap *overlap);
extern RouteChange *routes_plan_request(Overlap *overlap, Oid relid, const Request *request);
extern List *routes_lack_later_copy(Overlap *overlap, Oid relid, const List *texts);
extern void routes_store(const RouteChange *change);

extern void received_masks_store(const Routing *source, const Request *request);

#endif
