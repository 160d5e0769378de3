/*
 * Choosing and storing the source that serves each member of an overlap.
 *
 * A route is stored only for a member that the first source does not serve.  That is why a new
 * member of the first source shows at once.  The caller must hold LOCK_OVERLAP from planning a
 * change until it is stored.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "overlap/route.h"

/* What is known of a source while routes are chosen. */
typedef struct Source
{
	Routing *routing;
	List *masked;
	bool listed; /* "members" is all that it has */
	List *members;
} Source;

typedef struct Choice
{
	Overlap *overlap;
	Routing *routing; /* the first source's, which compares members for all */
	List *sources;	  /* of Source */
	List *routed;	  /* the members that have a route now */
	int *routes;	  /* and where it leads */
	RoleSwitch role;
} Choice;

bool
request_masks(const Request *request)
{
	return request->kind == REQUEST_MASK || request->kind == REQUEST_MASK_COPY ||
		   request->kind == REQUEST_HAND_OVER;
}

/* The members that the source's data node has masked. */
static List *
received_masks(const Routing *source)
{
	return members_of_rows(source,
						   catalog_query("SELECT member FROM _retention.received_mask"
										 " WHERE relation = $1 AND member_column = $2",
										 "ot", source->relid, source->column->name),
						   0);
}

/* Add the request's members to the source's masks, or take them out. */
void
received_masks_store(const Routing *source, const Request *request)
{
	List *masked = received_masks(source);
	List *named = members_of_texts(source, request->texts);

	if (request_masks(request))
		catalog_query("INSERT INTO _retention.received_mask (relation, member_column, member)"
					  " SELECT $1, $2, unnest($3)",
					  "otT", source->relid, source->column->name,
					  members_texts(members_except(source, named, masked)));
	else
		catalog_query("DELETE FROM _retention.received_mask"
					  " WHERE relation = $1 AND member_column = $2"
					  " AND ARRAY[member] IN (SELECT ARRAY[unnest($3)])",
					  "otT", source->relid, source->column->name,
					  members_texts(members_intersect(source, masked, named)));
}

static void
load_routes(Choice *choice)
{
	Rows *rows =
		catalog_query("SELECT member, source FROM _retention.route WHERE overlap = $1::uuid", "t",
					  choice->overlap->id);

	choice->routed = members_of_rows(choice->routing, rows, 0);
	choice->routes = palloc(sizeof(int) * rows->count);
	for (int i = 0; i < rows->count; i++)
	{
		Member *member = member_of_text(choice->routing, rows_text(rows, i, 0));

		choice->routes[members_position(choice->routing, choice->routed, member)] =
			(int) rows_int(rows, i, 1);
	}
}

/*
 * Load the overlap's masks and routes.  From here until the caller's role_leave(), act as the
 * view's owner, because readers of the view use that role's user mappings too.
 */
static Choice *
choice_begin(Overlap *overlap)
{
	Choice *choice = palloc0(sizeof(Choice));
	ListCell *cell;

	relation_lock(overlap->view, AccessShareLock);
	routing_enter(&choice->role, relation_owner(overlap->view));
	choice->overlap = overlap;
	choice->routing = linitial(overlap->sources);
	foreach(cell, overlap->sources)
	{
		Source *source = palloc0(sizeof(Source));

		source->routing = lfirst(cell);
		source->masked = members_sort(choice->routing, received_masks(source->routing));
		choice->sources = lappend(choice->sources, source);
	}
	load_routes(choice);
	return choice;
}

/* Add to "change" whatever makes the member's route lead to the source at "position". */
static void
add_route(const Choice *choice, RouteChange *change, const Member *member, int position)
{
	int known = members_position(choice->routing, choice->routed, member);

	if (position == (known >= 0 ? choice->routes[known] : ROUTE_FIRST))
		return;
	if (known >= 0)
		change->stale = lappend(change->stale, ((Member *) list_nth(choice->routed, known))->text);
	if (position != ROUTE_FIRST)
	{
		change->members = lappend(change->members, member->text);
		change->positions = lappend_oid(change->positions, position);
	}
}

/*
 * Route each of "members" to the best source that has it and has not masked it.  A source is read
 * only if a member depends on it.  "homeless" gets the members that no source can serve.
 */
static RouteChange *
choose(const Choice *choice, List *members, List **homeless)
{
	RouteChange *change = palloc0(sizeof(RouteChange));
	Routing *routing = choice->routing;
	Source *first = linitial(choice->sources);
	ListCell *cell;
	ListCell *item;

	change->overlap = choice->overlap;
	foreach(cell, choice->sources)
	{
		Source *source = lfirst(cell);
		List *open = members_except(routing, members, source->masked);
		List *present = source->listed
							? source->members
							: members_sort(routing, members_count(source->routing, open));
		List *served = members_intersect(routing, open, present);

		foreach(item, served)
			add_route(choice, change, lfirst(item), foreach_current_index(cell) + 1);
		members = members_except(routing, members, served);
	}
	foreach(item, members)
		add_route(choice, change, lfirst(item),
				  members_find(routing, first->masked, lfirst(item)) ? ROUTE_HIDDEN : ROUTE_FIRST);
	*homeless = members;
	return change->stale != NIL || change->members != NIL ? change : NULL;
}

/* Choose the route of every member afresh.  NULL if no route changes. */
RouteChange *
routes_plan_all(Overlap *overlap)
{
	Choice *choice = choice_begin(overlap);
	List *members =
		list_concat_copy(choice->routed, ((Source *) linitial(choice->sources))->masked);
	RouteChange *change;
	List *homeless;
	ListCell *cell;

	for_each_from(cell, choice->sources, 1)
	{
		Source *source = lfirst(cell);

		source->members = members_sort(choice->routing, members_count_all(source->routing));
		source->listed = true;
		members = list_concat(members, source->members);
	}
	change = choose(choice, members_sort(choice->routing, members), &homeless);
	role_leave(&choice->role);
	return change;
}

/*
 * Those of "texts" that have no unmasked copy in any source after "relid".  NIL if "relid" is the
 * view's last source, from which members are meant to disappear for good.
 */
List *
routes_lack_later_copy(Overlap *overlap, Oid relid, const List *texts)
{
	Choice *choice;
	List *lacking;
	bool later = false;
	ListCell *cell;

	if (((Routing *) llast(overlap->sources))->relid == relid)
		return NIL;
	choice = choice_begin(overlap);
	lacking = members_of_texts(choice->routing, texts);
	foreach(cell, choice->sources)
	{
		Source *source = lfirst(cell);
		List *open = later ? members_except(choice->routing, lacking, source->masked) : NIL;

		if (open != NIL)
			lacking =
				members_except(choice->routing, lacking,
							   members_sort(choice->routing, members_count(source->routing, open)));
		later |= source->routing->relid == relid;
	}
	role_leave(&choice->role);
	return members_texts(lacking);
}

static List *
hidden_among(const Choice *choice, const List *members)
{
	List *hidden = NIL;
	ListCell *cell;

	foreach(cell, members)
	{
		int known = members_position(choice->routing, choice->routed, lfirst(cell));

		if (known >= 0 && choice->routes[known] == ROUTE_HIDDEN)
			hidden = lappend(hidden, lfirst(cell));
	}
	return hidden;
}

/*
 * Choose the routes of the request's members as they must be once the request applies to the source
 * "relid".  When a mask is cleared, a member that is served by another source stays there, because
 * a reader's remote snapshot may still show part of it in this one.
 */
RouteChange *
routes_plan_request(Overlap *overlap, Oid relid, const Request *request)
{
	Choice *choice = choice_begin(overlap);
	Routing *routing = choice->routing;
	List *members = members_of_texts(routing, request->texts);
	RouteChange *change;
	List *homeless;
	ListCell *cell;

	foreach(cell, choice->sources)
	{
		Source *source = lfirst(cell);

		if (source->routing->relid != relid)
			continue;
		if (request_masks(request))
			source->masked = members_sort(routing, list_concat(source->masked, members));
		else
		{
			members = members_intersect(routing, members, source->masked);
			source->masked = members_except(routing, source->masked, members);
		}
	}
	change =
		choose(choice, request->kind == REQUEST_CLEAR ? hidden_among(choice, members) : members,
			   &homeless);
	if (request->kind == REQUEST_MASK_COPY && homeless != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no other source of overlap %s has a copy of %s",
					   sql_relation(overlap->view), members_phrase(homeless)),
				errhint("Copy the rows first, or leave out require_copy to hide them."));
	role_leave(&choice->role);
	return change;
}

void
routes_store(const RouteChange *change)
{
	relation_lock(change->overlap->view, AccessShareLock);
	catalog_query("DELETE FROM _retention.route"
				  " WHERE overlap = $1::uuid AND ARRAY[member] IN (SELECT ARRAY[unnest($2)])",
				  "tT", change->overlap->id, change->stale);
	catalog_query("INSERT INTO _retention.route (overlap, member, source)"
				  " SELECT $1::uuid, unnest($2), unnest($3)::integer",
				  "tTO", change->overlap->id, change->members, change->positions);
}
