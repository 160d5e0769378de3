/*
 * Making a dropped leaf again, with its name, its bound and its own partitions.
 *
 * Its parent is found by its place in the tree of partitions, not by its name.  So the parent may
 * have been renamed or moved to another schema, and the whole table swapped for a copy.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/private.h"
#include "metadata/undo_leaves.h"

/* A description has these for each table, parents first. */
enum
{
	LEAF_SCHEMA,
	LEAF_NAME,
	LEAF_PARENT, /* see place_of() */
	LEAF_BOUND,
	LEAF_KEY, /* empty unless it is partitioned */
	LEAF_FIELDS
};

/* The bounds that lead from "root" down to this partition of it, each after a slash. */
static char *
place_of(Oid root, Oid relid)
{
	Rows *bound;

	if (relid == root)
		return "";
	bound = catalog_query("SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE oid = $1", "o",
						  relid);
	return psprintf("%s/%s", place_of(root, get_partition_parent(relid, true)),
					rows_text(bound, 0, 0));
}

/* The partitioned table at that place, or InvalidOid. */
static Oid
parent_at(Oid root, const char *place)
{
	ListCell *cell;

	if (place[0] == '\0')
		return root;
	foreach(cell, relation_family(root))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE &&
			strcmp(place_of(root, lfirst_oid(cell)), place) == 0)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Describe a leaf and its own partitions for leaves_make(), as a list of strings. */
List *
leaves_describe(Oid root, Oid leaf)
{
	List *description = NIL;
	RoleSwitch role;
	Rows *tables;

	role_enter(&role, GetUserId(), NULL, "UTC");
	tables = catalog_query(
		"SELECT nspname, relname, parentrelid::oid, pg_get_expr(relpartbound, c.oid), "
		"coalesce(pg_get_partkeydef(c.oid), '') FROM pg_partition_tree($1) JOIN pg_class c ON "
		"c.oid = relid JOIN pg_namespace n ON n.oid = relnamespace ORDER BY level, relname",
		"o", leaf);
	for (int i = 0; i < tables->count; i++)
	{
		for (int field = 0; field < LEAF_FIELDS; field++)
			description = lappend(description, field == LEAF_PARENT
												   ? place_of(root, rows_oid(tables, i, field))
												   : rows_text(tables, i, field));
	}
	role_leave(&role);
	return description;
}

#define BEFORE_KEY "CREATE TABLE t () PARTITION BY "

typedef struct Mentions
{
	const char *column;
	Bitmapset *places;
} Mentions;

static bool
find_mentions(Node *node, void *arg)
{
	Mentions *mentions = arg;
	Node *name =
		node != NULL && IsA(node, ColumnRef) ? linitial(((ColumnRef *) node)->fields) : NULL;

	if (name != NULL && IsA(name, String) && strcmp(strVal(name), mentions->column) == 0)
		mentions->places = bms_add_member(mentions->places, ((ColumnRef *) node)->location);
	return raw_expression_tree_walker(node, find_mentions, arg);
}

/* The offsets at which "sql", which is BEFORE_KEY and a partition key, names the column. */
static Bitmapset *
places_of_column(const char *sql, const char *column)
{
	RawStmt *raw = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	Mentions mentions = {.column = column};
	ListCell *cell;

	foreach(cell, castNode(CreateStmt, raw->stmt)->partspec->partParams)
	{
		const PartitionElem *part = lfirst(cell);

		if (part->name != NULL && strcmp(part->name, column) == 0)
			mentions.places = bms_add_member(mentions.places, part->location);
		(void) find_mentions(part->expr, &mentions);
	}
	return mentions.places;
}

/* The length of the name where "sql" starts with it, quoted or not. */
static int
spelt_length(const char *sql, const char *name)
{
	int length = sql[0] == '"' ? 2 : 0;

	for (; *name != '\0'; name++)
		length += *name == '"' ? 2 : 1;
	return length;
}

/*
 * The description after a column is renamed.  An empty "to" means that it was dropped, and a leaf
 * that was partitioned by it then becomes one plain table.
 */
List *
leaves_rename_column(const List *description, const char *from, const char *to)
{
	List *renamed = list_copy(description);

	for (int i = LEAF_KEY; i < list_length(renamed); i += LEAF_FIELDS)
	{
		char *key = list_nth(renamed, i);
		char *sql = psprintf(BEFORE_KEY "%s", key);
		Bitmapset *places = key[0] != '\0' ? places_of_column(sql, from) : NULL;

		if (places != NULL && to[0] == '\0')
			return lappend(list_truncate(renamed, LEAF_KEY), "");
		for (int at = -1; (at = bms_prev_member(places, at)) >= 0;)
			sql = psprintf("%s%s%s", pnstrdup(sql, at), quote_identifier(to),
						   sql + at + spelt_length(sql + at, from));
		lfirst(list_nth_cell(renamed, i)) = sql + strlen(BEFORE_KEY);
	}
	return renamed;
}

static char *
replace_all(const char *string, const char *from, const char *to)
{
	return TextDatumGetCString(
		DirectFunctionCall3Coll(replace_text, C_COLLATION_OID, CStringGetTextDatum(string),
								CStringGetTextDatum(from), CStringGetTextDatum(to)));
}

/* An enum's label as pg_get_expr() prints it in a bound. */
static char *
label_literal(const char *label)
{
	return psprintf("'%s'", replace_all(label, "'", "''"));
}

/* The description after a rename of a label of the enum that the table is partitioned by. */
List *
leaves_rename_label(const List *description, const char *from, const char *to)
{
	List *renamed = list_copy(description);
	ListCell *cell;

	foreach(cell, renamed)
	{
		int field = foreach_current_index(cell) % LEAF_FIELDS;

		if (field == LEAF_PARENT || field == LEAF_BOUND)
			lfirst(cell) = replace_all(lfirst(cell), label_literal(from), label_literal(to));
	}
	return renamed;
}

static void
run_ddl(void *sql)
{
	statement_utility(sql);
}

/*
 * Create one described table, and return whether that worked.  If its schema is gone it goes into
 * that of "root", and if its name is taken it gets a similar one.
 */
static bool
make_leaf(Oid root, char **fields)
{
	Oid schema = get_namespace_oid(fields[LEAF_SCHEMA], true);
	char *name = fields[LEAF_NAME];
	Oid existing;
	Oid parent;
	ErrorData *error;

	if (!OidIsValid(schema))
		schema = get_rel_namespace(root);
	existing = get_relname_relid(name, schema);
	if ((OidIsValid(existing) && relation_is_within(existing, root)) ||
		!OidIsValid(parent = parent_at(root, fields[LEAF_PARENT])))
		return false;
	if (OidIsValid(existing))
		name = ChooseRelationName(name, NULL, "restored", schema, false);
	error = attempt_unless_locked(
		run_ddl, psprintf("CREATE TABLE %s PARTITION OF %s %s%s%s",
						  quote_qualified_identifier(get_namespace_name(schema), name),
						  sql_relation(parent), fields[LEAF_BOUND],
						  fields[LEAF_KEY][0] != '\0' ? " PARTITION BY " : "", fields[LEAF_KEY]));
	/* If it would overlap another, that one takes the rows. */
	if (error != NULL && error->sqlerrcode != ERRCODE_INVALID_OBJECT_DEFINITION)
		ereport(NOTICE, errmsg("leaf \"%s\" was not made again", fields[LEAF_NAME]),
				errdetail("%s", error_text(error)));
	return error == NULL;
}

/* Create the described tables, as the owner of "root".  True if any was made. */
bool
leaves_make(Oid root, const List *description)
{
	bool made = false;
	RoleSwitch role;

	role_enter(&role, relation_owner(root), NULL, "UTC");
	for (int i = 0; i + LEAF_FIELDS <= list_length(description); i += LEAF_FIELDS)
	{
		char *fields[LEAF_FIELDS];

		for (int field = 0; field < LEAF_FIELDS; field++)
			fields[field] = list_nth(description, i + field);
		made |= make_leaf(root, fields);
	}
	role_leave(&role);
	return made;
}

/* Is the table that the description starts with a leaf again? */
bool
leaves_exist(Oid root, const List *description)
{
	Oid leaf = list_length(description) < LEAF_FIELDS
				   ? InvalidOid
				   : get_relname_relid(list_nth(description, LEAF_NAME),
									   get_namespace_oid(list_nth(description, LEAF_SCHEMA), true));

	return OidIsValid(leaf) && relation_is_within(leaf, root);
}
