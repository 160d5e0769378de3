/*
 * A query node's side of the masking protocol: changing routes while readers are running.
 *
 * A change has four steps: check that the new source has the member; wait for the readers whose
 * remote snapshots may be older than that check; commit the new route; and wait for the readers
 * that still see the old one.  readers.c explains both waits.
 *
 * A view is locked from the check to the commit.  Otherwise two data nodes could mask the same
 * member, each relying on the other's copy.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "overlap/readers.h"
#include "overlap/reroute.h"

const char *const request_names[] = {"check",	   "mask",	"mask copy", "unmask", "lift",
									 "lift stray", "clear", "hand over", NULL};

typedef struct Reroute
{
	const Request *request; /* NULL for a refresh */
	Oid source;
	const char *column;

	List *views;
	List *changes;	 /* of RouteChange */
	List *relations; /* whose readers they concern */
} Reroute;

static ErrorData *
other_change_in_progress(void)
{
	return deadline_error("timed out waiting for another change of the same routes",
						  "Try again, or allow a longer wait.");
}

static void
require_later_copies(const Reroute *reroute, Overlap *overlap)
{
	List *lacking = routes_lack_later_copy(overlap, reroute->source, reroute->request->texts);

	if (lacking == NIL)
		return;
	ereport(ERROR, errcode(ERRCODE_NO_LATER_COPY),
			errmsg("no later source of overlap %s has a copy of these members",
				   sql_relation(overlap->view)),
			errdetail_internal("%s", members_array_text(lacking)));
}

static void
plan_changes(void *arg)
{
	Reroute *reroute = arg;
	ListCell *cell;

	foreach(cell, reroute->views)
	{
		Overlap *overlap;
		RouteChange *change;

		relation_lock(lfirst_oid(cell), AccessShareLock);
		overlap = overlap_require(lfirst_oid(cell));
		if (reroute->request != NULL && reroute->request->kind == REQUEST_HAND_OVER)
			require_later_copies(reroute, overlap);
		change = reroute->request != NULL
					 ? routes_plan_request(overlap, reroute->source, reroute->request)
					 : routes_plan_all(overlap);
		if (change == NULL)
			continue;
		reroute->changes = lappend(reroute->changes, change);
		reroute->relations = list_concat(
			reroute->relations, readers_relations(overlap->view, overlap_source_oids(overlap)));
	}
}

/*
 * Store the request's masks, unless a later request has been stored already.  A request whose
 * sender gave up waiting can arrive after the request that was meant to undo it.
 */
static void
store_request(const Reroute *reroute)
{
	RoleSwitch sw;

	relation_lock(reroute->source, AccessShareLock);
	if (catalog_query("INSERT INTO _retention.received_generation AS g VALUES ($1, $2)"
					  " ON CONFLICT (relation) DO UPDATE SET generation = $2"
					  " WHERE g.generation <= $2",
					  "oi", reroute->source, reroute->request->generation)
			->processed == 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("a later request for source %s has overtaken this one",
					   sql_relation(reroute->source)),
				errhint("Try again.  If the data node was rebuilt, check its clock."));
	routing_enter(&sw, relation_owner(reroute->source));
	received_masks_store(routing_by_name(reroute->source, reroute->column), reroute->request);
	role_leave(&sw);
}

static void
store_changes(void *arg)
{
	Reroute *reroute = arg;
	ListCell *cell;

	if (reroute->request != NULL)
		store_request(reroute);
	foreach(cell, reroute->changes)
		routes_store(lfirst(cell));
}

static ErrorData *
change_routes(Reroute *reroute, const Deadline *deadline)
{
	ErrorData *error = NULL;
	List *locked = NIL;
	ListCell *cell;

	foreach(cell, reroute->views)
	{
		if (!stage_lock(LOCK_OVERLAP, lfirst_oid(cell), deadline))
		{
			error = other_change_in_progress();
			break;
		}
		locked = lappend_oid(locked, lfirst_oid(cell));
	}
	if (error == NULL)
		error = stage_try(deadline, "reading the overlap's sources", plan_changes, reroute);
	if (error == NULL)
		error = readers_await_lockers(reroute->relations, deadline);
	if (error == NULL)
		error = stage_try(deadline, "storing the routes", store_changes, reroute);
	foreach(cell, locked)
		stage_unlock(LOCK_OVERLAP, lfirst_oid(cell));
	return error;
}

ErrorData *
reroute_refresh(Oid view, const Deadline *deadline)
{
	Reroute reroute = {.views = list_make1_oid(view)};
	ErrorData *error = change_routes(&reroute, deadline);

	if (error != NULL || reroute.changes == NIL)
		return error;
	error = readers_await_snapshots(deadline);
	if (error != NULL)
		ereport(WARNING, errmsg("the new routes are in force, but not yet for every reader"),
				errdetail("The refresh %s.", error->message));
	return NULL;
}

static void
find_views(void *arg)
{
	Reroute *reroute = arg;

	reroute->views = overlaps_reading(reroute->source, reroute->column);
}

/*
 * Apply a data node's request to every view that routes the source by this column.  Returns NULL to
 * acknowledge it, or an error.  A repeated request changes no route, but must still wait for
 * readers, because the first one may have timed out after it committed.
 */
ErrorData *
reroute_request(Oid source, const char *column, const Request *request, const Deadline *deadline)
{
	Reroute reroute = {.request = request, .source = source, .column = column};
	ErrorData *error;

	if (!stage_lock(LOCK_SOURCE, source, deadline))
		return other_change_in_progress();
	error = stage_try(NULL, NULL, find_views, &reroute);
	if (error == NULL)
		error = change_routes(&reroute, deadline);
	stage_unlock(LOCK_SOURCE, source);

	if (error == NULL && (request_masks(request) || request->kind == REQUEST_UNMASK))
		error = readers_await_snapshots(deadline);
	return error;
}
