/*
 * What the parts of an erasure share.
 *
 * A pass takes a unit whole or not at all.  An erasure follows the same graph, but decides row by
 * row, and also looks where earlier passes have put rows.
 */
#ifndef RETENTION_ERASE_ERASURE_H
#define RETENTION_ERASE_ERASURE_H

#include "nodes/bitmapset.h"
#include "utils/hsearch.h"

#include "exec/row_set.h"
#include "exec/work.h"
#include "erase/erase.h"

typedef enum PlaceKind
{
	PLACE_LIVE,	  /* the table itself */
	PLACE_MOVED,  /* a table that a policy moves its rows to */
	PLACE_STORED, /* its rows in the undo store */
	PLACE_KEY	  /* the key as a row of the policy's table, for a person who has left it */
} PlaceKind;

/* Somewhere that has rows of one of the graph's tables. */
typedef struct Place
{
	int number; /* in Erasure.places */
	PlaceKind kind;
	Table *table;
	Oid relid;
	char *source;		/* a FROM item with the table's columns, unless it is "stored" */
	Store *stored;		/* the same as a store; see place_stored_id() */
	List *chunks;		/* that it was read from */
	char *hold;			/* for a row "t": the id of a hold that covers it, or NULL */
	bool cascaded_hold; /* a hold with "cascade" reaches its table */
	List *columns;		/* those that links read */
	List *keys;			/* of Link: the foreign keys to a move_to table */

	Store *rows; /* the person's, as (heap, version, tid, hold, carried, c1, ...); or NULL */
} Place;

/* The columns of Place.rows. */
enum
{
	FOUND_HEAP,
	FOUND_VERSION,
	FOUND_TID,
	FOUND_HOLD
};

/* One row is found once to be deleted, and once more if a key would set a column of it. */
typedef enum RowUse
{
	ROW_DELETED,
	ROW_UPDATED,
	ROW_STORED,
	ROW_NONE
} RowUse;

typedef struct FoundKey
{
	Oid heap;
	ItemPointerData tid;
	uint16 use;
} FoundKey;

/* A row of the person's. */
typedef struct Found
{
	FoundKey key;
	TransactionId version;
	bool held;
	const Place *place;	   /* the one that removes it */
	Bitmapset *places;	   /* all that list it */
	const char *cause;	   /* the hold or key for whose sake it stays; NULL if it goes */
	const char *link;	   /* through which that reaches it, or NULL */
	struct Parent *parent; /* the first of those that stay if it does */
} Found;

typedef struct Erasure
{
	const EraseRequest *request;
	Work *work;
	const Rule *rule;
	List *key_columns;
	List *key_values;  /* literals */
	List *assignments; /* when_kept */
	List *places;	   /* the graph's live ones first, by Table.number */
	List *links;	   /* the graph's, then the next */
	List *other_links; /* of other policies: they lead only from copies to copies */

	MemoryContext search; /* of the last reach_find() */
	HTAB *found;
	List *receipt; /* of ReceiptLine */
} Erasure;

/* key.c */
extern void erasure_bind(Erasure *erasure);
extern char *erasure_key_sql(const Erasure *erasure);
extern const Column *erasure_changed_join(const Erasure *erasure, const Link *link);

/* places.c */
extern void places_open(Erasure *erasure);
extern char *place_source(const Place *place, Statement *statement);
extern bool place_has_copies(const Place *place);
extern FoundKey place_stored_id(int64 chunk, int row);

/* other_links.c */
extern List *other_links_from(const Erasure *erasure, Table *parent);

/* reach.c */
extern void reach_find(Erasure *erasure);
extern bool reach_gathers(const Link *link);
extern Store *reach_own_values(const Erasure *erasure, const Link *link, const Place *parent);
extern List *reach_values_sql(const Link *link, const Place *parent);

/* remove.c */
extern void remove_rows(Erasure *erasure);

/* traces.c */
extern void traces_erase_stored(Erasure *erasure);
extern void traces_blank_audit(const Erasure *erasure);

/* receipt.c */
extern Fate receipt_fate(const Erasure *erasure, const Found *row);
extern void receipt_add(Erasure *erasure, Oid relid, Fate fate, int64 stored, const char *cause);
extern void receipt_count_found(Erasure *erasure);
extern void receipt_audit(const Erasure *erasure);

#endif
