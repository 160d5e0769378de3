/*
 * A query node's side of the protocol: changing routes under running readers.
 */
#ifndef RETENTION_REROUTE_H
#define RETENTION_REROUTE_H

#include "overlap/route.h"
#include "overlap/stage.h"

/* Both commit, as stage.h describes, and return the error that stopped them, or NULL. */
extern ErrorData *reroute_refresh(Oid view, const Deadline *deadline);
extern ErrorData *reroute_request(Oid source, const char *column, const Request *request,
								  const Deadline *deadline);

extern const char *const request_names[];

#endif
