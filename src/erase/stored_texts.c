/*
 * Erasing the person from the texts that the extension has stored about their tables: audited
 * definitions, holds that have ended, and what passes have reported.
 *
 * What is in force cannot be changed.  A hold keeps its words, and a policy gets a warning.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "metadata/hold_sql.h"
#include "metadata/private.h"
#include "erase/erasure.h"

#define HAS_ENDED "NOT (" HOLD_IS_IN_FORCE ")"

/* In each condition, $1 has the OIDs of the tables and $2 their names. */
#define OF_THEIR_POLICIES                                                                          \
	"policy IN (SELECT name FROM _retention.policy WHERE relation::oid = ANY ($1) UNION ALL "      \
	"SELECT policy FROM _retention.audit WHERE action = 'policy' AND relation = ANY ($2) AND "     \
	"policy NOT IN (SELECT name FROM _retention.policy))"

#define OF_THEIR_ENDED_HOLDS                                                                       \
	"action IN ('hold', 'release') AND coalesce((SELECT h.relation::oid = ANY ($1) AND " HAS_ENDED \
	" FROM _retention.hold h WHERE h.id = " AUDITED_HOLD_ID "), relation = ANY ($2))"

typedef struct StoredText
{
	const char *table;
	const char *column;
	TextKind kind;
	const char *condition;
} StoredText;

static const StoredText stored_texts[] = {
	{"audit", "detail", TEXT_SQL,
	 "action = 'policy' AND (relation = ANY ($2) OR " OF_THEIR_POLICIES ")"},
	{"audit", "detail", TEXT_SQL, OF_THEIR_ENDED_HOLDS},
	{"audit", "reason", TEXT_REASON, OF_THEIR_ENDED_HOLDS},
	{"hold", "condition", TEXT_SQL, "relation::oid = ANY ($1) AND " HAS_ENDED},
	{"hold", "reason", TEXT_REASON, "relation::oid = ANY ($1) AND " HAS_ENDED},
	{"pass", "detail", TEXT_MESSAGE, "detail IS DISTINCT FROM summary AND " OF_THEIR_POLICIES},
	{"policy_status", "last_detail", TEXT_MESSAGE, OF_THEIR_POLICIES},
};

static void
blank_stored(const StoredText *stored, const Identifier *identifier, HTAB *sought)
{
	Rows *texts =
		catalog_query(psprintf("SELECT DISTINCT %s FROM _retention.%s WHERE %s IS NOT NULL AND %s",
							   stored->column, stored->table, stored->column, stored->condition),
					  "OT", identifier->relids, identifier->names);
	List *before = NIL;
	List *after = NIL;
	ListCell *cell;

	foreach(cell, rows_texts(texts, 0))
	{
		const char *blanked = mentions_blank(lfirst(cell), stored->kind, sought);

		if (blanked == lfirst(cell))
			continue;
		before = lappend(before, lfirst(cell));
		after = lappend(after, unconstify(char *, blanked));
	}
	if (before != NIL)
		catalog_query(
			psprintf(
				"UPDATE _retention.%s SET %s = c.after FROM unnest($3, $4) c (before, after) WHERE %s = c.before AND %s",
				stored->table, stored->column, stored->column, stored->condition),
			"OTTT", identifier->relids, identifier->names, before, after);
}

/* Add the names of the policies and masks that still mention the person. */
static List *
add_in_force(List *names, const Identifier *identifier, HTAB *sought)
{
	Rows *rows = catalog_query(
		"SELECT format('the definition of policy \"%s\"', name), concat_ws('; ', only_where, keep_if, expire_if, "
		"overrides_from, archive_set, on_purge) FROM _retention.policy WHERE relation::oid = ANY ($1) UNION ALL "
		"SELECT format('a mask of table %s', relation::oid::regclass), format('%I = %L', member_column, member) "
		"FROM _retention.mask WHERE relation::oid = ANY ($1) ORDER BY 1",
		"O", identifier->relids);

	for (int i = 0; i < rows->count; i++)
	{
		const char *text = rows_text(rows, i, 1);

		if (mentions_blank(text, TEXT_SQL, sought) != text &&
			!strings_contain(names, rows_text(rows, i, 0)))
			names = lappend(names, rows_text(rows, i, 0));
	}
	return names;
}

/* Those of the identifiers that are for the same tables as "first". */
static List *
of_same_tables(const List *identifiers, const Identifier *first)
{
	List *same = NIL;
	ListCell *cell;

	foreach(cell, identifiers)
	{
		if (equal(((Identifier *) lfirst(cell))->relids, first->relids))
			same = lappend(same, lfirst(cell));
	}
	return same;
}

/* Returns the erasure's request as the audit may have it. */
const char *
stored_texts_erase(const List *identifiers, const char *request)
{
	List *in_force = NIL;
	ListCell *cell;

	while (identifiers != NIL)
	{
		const Identifier *first = linitial(identifiers);
		List *same = of_same_tables(identifiers, first);
		HTAB *sought = mentions_prepare(same);

		for (size_t i = 0; i < lengthof(stored_texts); i++)
			blank_stored(&stored_texts[i], first, sought);
		in_force = add_in_force(in_force, first, sought);
		request = mentions_blank(request, TEXT_REASON, sought);
		identifiers = list_difference_ptr(identifiers, same);
	}
	foreach(cell, in_force)
		ereport(WARNING, errmsg("%s still names the erased person", (char *) lfirst(cell)),
				errhint("Change or remove it, and call retention_erase() again."));
	return request;
}
