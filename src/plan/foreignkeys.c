/*
 * Foreign keys and triggers, from the system catalogs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#include "base/column.h"
#include "base/relation.h"
#include "metadata/private.h"
#include "plan/foreignkeys.h"

/*
 * The tables among these that have, or once had, a trigger or a rule.  A table that a foreign key
 * references always has triggers.
 */
static List *
with_triggers(const List *relids)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_class form;

		if (!HeapTupleIsValid(tuple))
			continue;
		form = (Form_pg_class) GETSTRUCT(tuple);
		if (form->relhastriggers || form->relhasrules)
			found = lappend_oid(found, lfirst_oid(cell));
		ReleaseSysCache(tuple);
	}
	return found;
}

#define COLUMN_NAMES(table, numbers)                                                               \
	"ARRAY(SELECT attname::text FROM unnest(" numbers ") WITH ORDINALITY k (number, place) "       \
	"JOIN pg_attribute ON attrelid = " table " AND attnum = number ORDER BY place)"

/*
 * The foreign keys that point to any of these tables, without the copies that partitions have.
 * Catalog columns that only some versions have are read through jsonb.
 */
List *
foreign_keys_to(const List *family)
{
	List *keys = NIL;
	Rows *rows;

	if (with_triggers(family) == NIL)
		return NIL;
	/* clang-format off */
	rows = catalog_query(
		"SELECT c.conname, c.conrelid, c.confrelid, " COLUMN_NAMES("c.conrelid", "c.conkey") ", "
		COLUMN_NAMES("c.confrelid", "c.confkey") ", c.conpfeqop::text[], c.confdeltype, c.confupdtype, c.oid, "
		COLUMN_NAMES("c.conrelid", "coalesce(translate(j ->> 'confdelsetcols', '[]', '{}')::int2[], c.conkey)") ", "
		"j -> 'conenforced' IS DISTINCT FROM 'false', j -> 'conperiod' = 'true', "
		"EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ($1) AND tgconstrrelid = c.conrelid AND tgenabled IN ('D', 'R')), "
		"(SELECT relrowsecurity FROM pg_class WHERE oid = c.conrelid) "
		"FROM pg_constraint c LEFT JOIN pg_constraint p ON p.oid = c.conparentid, to_jsonb(c) j "
		"WHERE c.contype = 'f' AND c.confrelid = ANY ($1) AND (p.confrelid = ANY ($1)) IS NOT TRUE "
		"ORDER BY c.oid",
		"O", family);
	/* clang-format on */
	for (int i = 0; i < rows->count; i++)
	{
		ForeignKey *key = palloc0(sizeof(ForeignKey));
		ListCell *cell;

		key->oid = rows_oid(rows, i, 8);
		key->name = rows_text(rows, i, 0);
		key->child = rows_oid(rows, i, 1);
		key->parent = rows_oid(rows, i, 2);
		key->child_columns = rows_text_list(rows, i, 3);
		key->parent_columns = rows_text_list(rows, i, 4);
		foreach(cell, rows_text_list(rows, i, 5))
			key->operators = lappend_oid(key->operators, atooid(lfirst(cell)));
		key->on_delete = rows_text(rows, i, 6)[0];
		key->on_update = rows_text(rows, i, 7)[0];
		key->set_columns = rows_text_list(rows, i, 9);
		key->enforced = rows_bool(rows, i, 10);
		key->temporal = rows_bool(rows, i, 11);
		key->disabled = rows_bool(rows, i, 12);
		key->row_security = rows_bool(rows, i, 13);
		keys = lappend(keys, key);
	}
	return keys;
}

/*
 * The users' triggers and rules that may fire when these tables are written, as a list of UserCode.
 * With "only_deletes", just those that a DELETE fires.
 */
List *
user_code_on(const List *relids, bool only_deletes)
{
	List *candidates = with_triggers(relids);
	List *found = NIL;
	Rows *rows;

	if (candidates == NIL)
		return NIL;
	rows = catalog_query(
		"SELECT tgrelid, format('trigger \"%s\"', tgname), proname, tgtype & 3 = 3 "
		"FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = ANY ($1) AND "
		"tgenabled IN ('O', 'A') AND (tgtype & 8 <> 0 OR NOT $2) AND pronamespace NOT IN "
		"('pg_catalog'::regnamespace, '_retention'::regnamespace) "
		"UNION ALL SELECT ev_class, format('rule \"%s\"', rulename), NULL, is_instead FROM pg_rewrite "
		"WHERE ev_class = ANY ($1) AND (ev_type = '4' OR NOT $2) ORDER BY 2",
		"Ob", candidates, only_deletes);
	for (int i = 0; i < rows->count; i++)
	{
		UserCode *code = palloc(sizeof(UserCode));

		*code = (UserCode){rows_oid(rows, i, 0), rows_text(rows, i, 1), rows_text(rows, i, 2),
						   rows_bool(rows, i, 3)};
		found = lappend(found, code);
	}
	return found;
}

static List *
names_of(const List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names, ((Column *) lfirst(cell))->name);
	return names;
}

/* Might new values of these columns belong in another leaf? */
bool
table_is_split_by(Oid relid, const List *columns)
{
	return columns != NIL &&
		   catalog_query(
			   "SELECT FROM pg_partitioned_table JOIN pg_attribute ON attrelid = partrelid "
			   "WHERE partrelid = ANY ($1) AND attname = ANY ($2::name[]) AND "
			   "(attnum = ANY (partattrs) OR partexprs IS NOT NULL) LIMIT 1",
			   "OT", relation_family(relid), names_of(columns))
				   ->count > 0;
}

/* Might a constraint or a unique index refuse new values of these columns in some rows only? */
bool
table_constrains(Oid relid, const List *columns)
{
	return catalog_query(
			   "SELECT FROM pg_attribute WHERE attrelid = ANY ($1) AND attname = ANY ($2::name[]) AND ("
			   "EXISTS (SELECT FROM pg_type WHERE oid = atttypid AND typtype = 'd') OR "
			   "EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND "
			   "attnum = ANY (conkey) AND contype <> 'n') OR "
			   "EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND "
			   "(indisunique OR indisexclusion) AND "
			   "(attnum = ANY (indkey) OR indexprs IS NOT NULL OR indpred IS NOT NULL))) LIMIT 1",
			   "OT", relation_family(relid), names_of(columns))
			   ->count > 0;
}
