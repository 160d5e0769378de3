/*
 * Members: the values of a routing column, and sets of them.
 */
#ifndef RETENTION_MEMBER_H
#define RETENTION_MEMBER_H

#include "fmgr.h"

#include "base/column.h"
#include "base/role.h"
#include "base/store.h"

#define MAX_MEMBERS 100000

/* A routing column of one table. */
typedef struct Routing
{
	Oid relid;
	Column *column;
	Oid type; /* what the column's equality takes: text for varchar, a domain's base type */
	FmgrInfo *compare;
} Routing;

typedef struct Member
{
	char *text; /* as it is stored and sent; NULL for the member NULL */
	Datum value;
	int64 rows;		/* set by members_count() */
	int64 checksum; /* of its row versions; set by members_weigh() */
} Member;

extern Routing *routing_of(Oid relid, Column *column);
extern Routing *routing_by_name(Oid relid, const char *name);
extern void routing_enter(RoleSwitch *sw, Oid role);
extern char *routing_equals_any(const Routing *routing, const char *alias, const char *values);
extern char *routing_as_array(const Routing *routing, const char *sql);
extern char *routing_among(const Routing *routing, const char *alias, const List *members);

/*
 * A set is a List of Member, sorted and distinct by the type's own comparison, so that 1.0 and
 * 1.00 are one member.  Whatever reads or makes a member's text runs inside routing_enter().
 */
extern Member *member_of_text(const Routing *routing, const char *text);
extern List *members_of_texts(const Routing *routing, const List *texts);
extern List *members_of_rows(const Routing *routing, const Rows *rows, int column);
extern List *members_of_counts(const Routing *routing, const Rows *rows);
extern List *members_as_typed(const Routing *routing, const List *texts);
extern List *members_count(const Routing *routing, const List *among);
extern List *members_weigh(const Routing *routing, const List *among);
extern List *members_count_all(const Routing *routing);

extern List *members_sort(const Routing *routing, List *members);
extern int members_position(const Routing *routing, const List *set, const Member *member);
extern Member *members_find(const Routing *routing, const List *set, const Member *member);
extern List *members_except(const Routing *routing, const List *set, const List *others);
extern List *members_intersect(const Routing *routing, const List *set, const List *others);
extern List *members_texts(const List *members);
extern char *members_array_text(const List *texts);
extern char *members_phrase(const List *members);

#endif
