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

/* Values of some columns that identify the person in one table. */
typedef struct Identifier
{
	List *relids; /* the table and its move_to tables, with those above and below them */
	List *names;  /* the same, as the audit has them */
	List *columns;
	Store *keys;				  /* jsonb objects "k", by the columns' names */
	const Expression *only_where; /* a row with these values must also meet this; or NULL */
} Identifier;

/* Short values also occur by chance, so the kind of text says where they count as the person's. */
typedef enum TextKind
{
	TEXT_SQL,	 /* where they are compared with their column */
	TEXT_REASON, /* all but numbers count anywhere */
	TEXT_MESSAGE /* and numbers too, but for counts of rows and the ids of holds */
} TextKind;

typedef struct Erasure
{
	const EraseRequest *request;
	Work *work;
	const Rule *rule;
	List *key_columns;
	List *key_values;	/* literals */
	List *assignments;	/* when_kept */
	List *places;		/* the graph's live ones first, by Table.number */
	List *own_keys;		/* see identifiers_own_keys() */
	List *links;		/* the graph's, then other_links */
	List *other_links;	/* of other policies: they lead only from copies */
	List *target_links; /* those among them that start at a move_to table */

	MemoryContext search; /* of the last reach_find() */
	HTAB *found;
	List *receipt; /* of ReceiptLine */
} Erasure;

/* key.c */
extern void erasure_bind(Erasure *erasure);
extern char *erasure_key_sql(const Erasure *erasure);
extern List *erasure_join_reads(const Erasure *erasure, Oid relid, const List *side);
extern const Column *erasure_changed_join(const Erasure *erasure, const Link *link);

/* places.c */
extern void places_open(Erasure *erasure);
extern char *place_source(const Place *place, Statement *statement);
extern Place *place_add(Erasure *erasure, PlaceKind kind, Table *table, Oid relid);
extern void place_add_live(Erasure *erasure, Table *table);
extern void place_read_columns(Place *place, const Link *link);
extern char *place_hold_sql(const char *held, const char *held_by);
extern bool places_include(const Erasure *erasure, const Table *table, PlaceKind kind);
extern bool place_has_copies(const Place *place);
extern FoundKey place_stored_id(int64 chunk, int row);

/* copies.c */
extern void copies_add(Erasure *erasure, Table *table);
extern Column *copies_moved_column(const Place *target, const char *name, const char *reader);

/* other_links.c */
extern List *other_links_add(Erasure *erasure, Table *table, List *mapped);

/* reach.c */
extern void reach_find(Erasure *erasure);
extern bool reach_gathers(const Link *link);
extern Store *reach_own_values(const Erasure *erasure, const Link *link, const Place *parent);
extern List *reach_values_sql(const Link *link, const Place *parent);

/* remove.c */
extern void remove_rows(Erasure *erasure);

/* undo_store.c */
extern void undo_store_erase(Erasure *erasure);

/* identifiers.c */
extern List *identifiers_own_keys(const Erasure *erasure);
extern List *identifiers_find(const Erasure *erasure);

/* stored_keys.c */
extern void stored_keys_erase(const Identifier *identifier);

/* stored_texts.c */
extern const char *stored_texts_erase(const List *identifiers, const char *request);

/* mentions.c */
extern HTAB *mentions_prepare(const List *identifiers);
extern const char *mentions_blank(const char *text, TextKind kind, HTAB *sought);

/* receipt.c */
extern Fate receipt_fate(const Erasure *erasure, const Found *row);
extern void receipt_add(Erasure *erasure, Oid relid, Fate fate, int64 stored, const char *cause);
extern void receipt_count_found(Erasure *erasure);
extern void receipt_audit(const Erasure *erasure, const char *request);

#endif
