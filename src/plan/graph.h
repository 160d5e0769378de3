/*
 * The tables that a pass reaches from the policy's: related tables, and foreign keys.
 */
#ifndef RETENTION_GRAPH_H
#define RETENTION_GRAPH_H

#include "base/expression.h"
#include "metadata/related.h"
#include "plan/foreignkeys.h"

typedef struct Table
{
	int number; /* its place in Graph.tables */
	Oid relid;
	char *name; /* in SQL */
	char *held; /* a condition on "t" that is never NULL; or NULL if no hold covers it */

	char *held_by;			/* for a held row: the id of a hold that covers it, an integer */
	char *forever;			/* the part of "held" that is for other policies' overrides, or NULL */
	const Related *related; /* its first link; NULL unless it is declared */
	const char *only_where; /* in SQL: some link's is true; NULL if a link has none */
	bool several_links;
	bool several_units;	 /* may each take one of its rows: it or a parent has several links */
	List *computed;		 /* of Column: the values of joins that the undo store keeps */
	bool terminal;		 /* its rows are only changed, by SET NULL or SET DEFAULT */
	bool matters;		 /* a row of it may keep a unit, or goes by the pass's own statement */
	bool cascaded_to;	 /* a foreign key deletes or changes rows of it */
	bool followed;		 /* a foreign key does to its rows what the pass does to their parents */
	List *columns;		 /* those that its links read */
	List *changed;		 /* in an archive, or if it is terminal: the columns that get new values */
	List *keys;			 /* of ForeignKey: those that point to it, once it is followed */
	List *keys_followed; /* the OIDs of those that the pass sets off */

	char *move_to;		/* in a move: the target's name, or NULL */
	List *move_columns; /* quoted names */
	List *move_cuts;	/* "WHEN the target would cut it in the row r THEN 'column'" */

	struct OnPurge *on_purge; /* its statement, or NULL */
} Table;

typedef enum LinkKind
{
	LINK_RELATED,  /* the pass removes the child's rows itself */
	LINK_CASCADE,  /* a foreign key deletes or changes them */
	LINK_RESTRICT, /* they keep their parent, unless they go too */
	LINK_AHEAD	   /* those that are due must be moved before their key is set to NULL */
} LinkKind;

typedef struct Link
{
	LinkKind kind;
	Table *parent;
	Table *child;
	List *parent_columns; /* of Column */
	List *child_columns;
	List *operators;	/* OIDs; InvalidOid for the built-in "=" */
	char *source;		/* the child in FROM: it may be one member of the child's family */
	List *parent_heaps; /* NIL if it binds all the parent's rows */
	bool parent_is_unique;
	bool mirrors_join; /* a key from the parents of a related row, which go before it does */

	/* For a related table. */
	const Related *related;
	Expression *only_where;
	List *shared_columns; /* parents that agree in these have the same children */
	List *stored_columns; /* child_columns, as the undo store keeps them */

	/* For a foreign key. */
	const ForeignKey *key;
	const char *cause; /* why it keeps units, if its name does not tell; or NULL */
	char effect;	   /* its action, as pg_constraint spells it */
	bool declared;	   /* a related link takes all the rows that it matches */
	bool as_set;	   /* the pass does its work for all rows at once, and the server does not */
} Link;

typedef struct Graph
{
	List *tables;	 /* the policy's, the related ones, then the others */
	List *links;	 /* those that matter, related ones first */
	List *all_links; /* with the cascades that can keep no unit */
	List *keys;		 /* of Link: each foreign key that a batch sets off */
	List *user_code; /* of UserCode: what a batch may run */
	List *holds;	 /* of HoldTest: the conditions in use */
	List *written;	 /* the OIDs of all tables that a batch may write */
	List *read;		 /* and of those that its foreign keys only check */
	List *cascading; /* the OIDs of undeclared tables that a cascade deletes from */

	int related_count;
	bool updates;			   /* the action changes rows, and deletes none */
	bool referenced;		   /* some foreign key points to the policy's table */
	bool loops;				   /* some foreign key leads back to it */
	bool interdependent;	   /* rows that go may have to go with, or after, other rows that go */
	bool ordered;			   /* some link is LINK_AHEAD */
	bool side_effects;		   /* users' triggers or rules run */
	bool needs_locks;		   /* a row that slips in before the DELETE must not be cascaded to */
	bool target_is_foreign;	   /* some target of a move is a foreign table */
	bool cascades_by_server;   /* a key that writes is left to the server */
	const char *keys_obstacle; /* why some key is left to the server, or NULL */
	char *shape;			   /* changes when the tables, the links or users' functions do */
	uint64 holds_hash;		   /* changes when the holds do */
} Graph;

extern Table *graph_root(const Graph *graph);
extern Table *graph_table(const Graph *graph, int number);
extern bool graph_may_keep(const Graph *graph);
extern bool graph_order_decides(const Graph *graph);
extern bool key_effect_writes(char effect);
extern bool link_writes(const Link *key);
extern bool link_may_be_shared(const Link *link);
extern bool table_is_reached_twice(const Table *table);
extern char *table_add_link_columns(const char *first, const Table *table);
extern char *link_match_sql(const Link *link, const List *parent_values, const List *child_values);

/* For building it. */
extern List *graph_add_column(List *columns, Column *column);
extern Table *graph_add_table(Graph *graph, Oid relid, bool terminal);
extern Table *graph_find_table(const Graph *graph, Oid relid, bool terminal);
extern bool table_is_updated(const Graph *graph, const Table *table);
extern bool link_is_affected(const Graph *graph, const Link *link);
extern void link_carry_change(const Link *link, bool all);

#endif
