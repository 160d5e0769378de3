/*
 * Asking another server what a change of its rows sets off: foreign keys, triggers and rules.
 *
 * That server may be older than this one, so newer columns of its catalogs are read through jsonb.
 * Its names need not fit this database's encoding, so they come as hex digits of their UTF-8.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/login.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/remote_keys.h"
#include "exec/shard/remote_query.h"

/* clang-format off */

/* A name for people to read, in characters that this database has. */
#define READABLE(name) \
	"CASE WHEN pg_client_encoding() IN ('UTF8', getdatabaseencoding()) THEN (" name ")::text" \
	" ELSE regexp_replace(" name ", '[^ -~]', '?', 'g') END"

/* The names of the columns of a table that meet a condition. */
#define COLUMNS(relid, condition) \
	"ARRAY(SELECT attname FROM pg_attribute a WHERE attrelid = " relid " AND (" condition "))"

/* The way from a table to its children, and from a view to what it reads. */
#define PARTS \
	"parts (whole, part) AS (SELECT inhparent, inhrelid FROM pg_inherits" \
	" UNION ALL SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_class v ON v.oid = ev_class" \
	" JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid" \
	" WHERE ev_type = '1' AND relkind = 'v' AND refclassid = 'pg_class'::regclass)"

/* The policy's tables and their parts, and the columns that it sets; NULL where it deletes. */
#define FAMILY \
	"family (relid, changed) AS (" \
	" SELECT to_regclass(name)::oid, nullif(ARRAY[%s]::name[], '{}') FROM unnest(ARRAY[%s]) name" \
	" UNION SELECT part, changed FROM family JOIN parts ON whole = relid)"

/* An archive may move a row to another partition. */
#define MOVES \
	"EXISTS (SELECT FROM family JOIN pg_partitioned_table ON partrelid = relid" \
	" WHERE changed && " COLUMNS("relid", "attnum = ANY (partattrs) OR 0 = ANY (partattrs)") ")"

/* Before version 15, such a row fires the foreign keys' actions for a delete. */
#define MOVES_BY_DELETE "current_setting('server_version_num')::int < 150000 AND " MOVES

/* The foreign keys, and with a NULL name the way from a table to each of its partitions. */
#define LINKS \
	"links AS (SELECT confrelid, conrelid, conname, confdeltype, confupdtype, confkey, conkey," \
	" k AS whole FROM pg_constraint k WHERE contype = 'f'" \
	" UNION ALL SELECT inhparent, inhrelid, NULL, NULL, NULL, NULL, NULL, NULL" \
	" FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE relkind = 'p')"

/* Does the link write to its child?  A generated column may change with any other. */
#define FOLLOWS_LINK \
	"conname IS NULL OR CASE WHEN changed IS NULL THEN confdeltype" \
	" WHEN EXISTS (SELECT FROM pg_attribute a WHERE attrelid = confrelid AND attnum = ANY (confkey)" \
	"  AND (attname = ANY (changed) OR to_jsonb(a) ->> 'attgenerated' <> '')) THEN confupdtype" \
	" END IN ('c', 'n', 'd')"

#define SET_COLUMNS "coalesce(nullif(to_jsonb(whole) -> 'confdelsetcols', 'null'), to_jsonb(conkey))"

/* The columns that the link sets in its child; NULL if it deletes. */
#define CHANGED_BY_LINK \
	"CASE WHEN conname IS NULL THEN changed" \
	" WHEN changed IS NOT NULL THEN " COLUMNS("conrelid", "attnum = ANY (conkey)") \
	" WHEN confdeltype <> 'c' THEN " COLUMNS("conrelid", SET_COLUMNS " @> to_jsonb(attnum)") " END"

/* Each table that the change writes, the first key on the way there, and the columns set. */
#define REACHED \
	"reached (relid, key, changed) AS (SELECT relid, NULL::name, changed FROM family" \
	" UNION SELECT relid, NULL, NULL FROM family WHERE " MOVES_BY_DELETE \
	" UNION SELECT conrelid, coalesce(key, conname), " CHANGED_BY_LINK \
	" FROM reached JOIN links ON confrelid = relid WHERE " FOLLOWS_LINK ")"

/* Each of the queries below follows this. */
#define WITH_REACHED "WITH RECURSIVE " PARTS ", " FAMILY ", " LINKS ", " REACHED

/* Rows (table, key, deletes): the tables that a key reaches, and those that they are parts of. */
#define CASCADES_SQL \
	", touched (relid, key, deletes) AS (" \
	" SELECT relid, key, changed IS NULL FROM reached WHERE key IS NOT NULL" \
	" UNION SELECT whole, key, deletes FROM touched JOIN parts ON part = relid)" \
	" SELECT encode(convert_to(nspname || '.' || relname, 'UTF8'), 'hex'), " \
	READABLE("key") ", deletes FROM touched JOIN pg_class c ON c.oid = relid" \
	" JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 3 DESC, 2"

/*
 * Users' triggers.  tgisinternal does not tell, since before version 15 it is also set on a
 * partition's copy of a trigger.  In tgtype, 4 is INSERT, 8 DELETE and 16 UPDATE; 1 is for each
 * row, 2 BEFORE and 64 INSTEAD OF.
 */
#define FIRED_TRIGGERS \
	"SELECT tgname, relid, false, key IS NULL AND tgtype & 1 <> 0 AND tgtype & 66 <> 0, tgfoid" \
	" FROM reached JOIN pg_trigger ON tgrelid = relid WHERE tgenabled <> 'D'" \
	" AND NOT EXISTS (SELECT FROM pg_constraint k WHERE k.oid = tgconstraint AND contype <> 't')" \
	" AND tgtype & CASE WHEN changed IS NULL THEN 8 WHEN " MOVES " THEN 28 ELSE 16 END <> 0"

#define FIRED_RULES \
	"SELECT rulename, relid, true, key IS NULL AND is_instead, NULL" \
	" FROM reached JOIN pg_rewrite ON ev_class = relid WHERE ev_enabled <> 'D'" \
	" AND ev_type::text = CASE WHEN changed IS NULL THEN '4' ELSE '2' END"

/* Rows (name, table, is a rule, may skip, function).  Of a trigger's copies, the oldest table's. */
#define TRIGGERS_SQL \
	", fired (name, relid, is_rule, may_skip, code) AS (" FIRED_TRIGGERS " UNION " FIRED_RULES ")" \
	" SELECT " READABLE("name") ", " READABLE("min(relid)::regclass::text") ", is_rule, may_skip, " \
	READABLE("code::regprocedure::text") \
	" FROM fired GROUP BY name, is_rule, may_skip, code ORDER BY 1, 2"

/* Rows (table, heaps): where a key deletes, with partitions under their topmost parent. */
#define TARGETS_SQL \
	", above (heap, relid) AS (SELECT relid, relid FROM reached" \
	" WHERE key IS NOT NULL AND changed IS NULL AND relid NOT IN (SELECT relid FROM family)" \
	" UNION SELECT heap, confrelid FROM above JOIN links ON conrelid = relid AND conname IS NULL)" \
	" SELECT " READABLE("relid::regclass::text") ", array_agg(heap)::text FROM above" \
	" WHERE relid NOT IN (SELECT conrelid FROM links WHERE conname IS NULL)" \
	" GROUP BY relid ORDER BY 1"

/*
 * The deferred constraints that the change may set off; with a true argument, all.  SET
 * CONSTRAINTS takes all that have one name in a schema, and needs the right to use that schema.
 */
#define DEFERRED_SQL \
	" SELECT string_agg(name, ', ') FROM (SELECT format('%%s.%%I', connamespace::regnamespace," \
	" conname) AS name FROM pg_constraint k WHERE has_schema_privilege(connamespace, 'USAGE')" \
	" AND NOT pg_is_other_temp_schema(connamespace) GROUP BY 1" \
	" HAVING bool_and(condeferrable) AND bool_or(condeferred AND (%s OR k.oid IN (SELECT" \
	" tgconstraint FROM pg_trigger JOIN reached ON relid = tgrelid)))) c" \
	" WHERE name = " READABLE("name")

/* A foreign key is a set of triggers.  A row that is added or changed has a new xmin. */
#define STAMP_SQL \
	"SELECT coalesce(sum(hashtext(version::text)), 0) FROM (SELECT xmin FROM pg_trigger" \
	" UNION ALL SELECT xmin FROM pg_rewrite UNION ALL SELECT xmin FROM pg_inherits) c (version)"

/* clang-format on */

/* The table's remote name as CASCADES_SQL spells it: the hex digits of its UTF-8. */
static char *
name_digits(Oid heap)
{
	const char *name = psprintf("%s.%s", remote_schema_name(heap), remote_relation_name(heap));
	const char *utf8 = pg_server_to_any(name, (int) strlen(name), PG_UTF8);
	char *digits = palloc0(strlen(utf8) * 2 + 1);

	(void) hex_encode(utf8, strlen(utf8), digits);
	return digits;
}

static char *
with_reached_sql(const Rule *rule, Oid server)
{
	List *tables = NIL;
	List *columns = NIL;
	ListCell *heap;
	ListCell *cell;

	foreach(heap, heaps_foreign(rule->heaps))
	{
		Oid relid = lfirst_oid(heap);

		if (remote_server_of(relid) != server)
			continue;
		tables = lappend(tables, quote_literal_cstr(remote_table_name(relid)));
		foreach(cell, rule->assignments)
		{
			const char *name = ((Assignment *) lfirst(cell))->column->name;

			columns = lappend(columns, quote_literal_cstr(remote_column_name(relid, name)));
		}
	}
	return psprintf(WITH_REACHED, strings_join(columns, ", "), strings_join(tables, ", "));
}

static Rows *
ask(const RemoteEffects *effects, const char *with, const char *query, const List *types)
{
	return remote_query(effects->heap, types, psprintf("%s%s", with, query));
}

static void
read_cascades(RemoteEffects *effects, const char *with)
{
	Rows *rows = ask(effects, with, CASCADES_SQL, list_make3_oid(TEXTOID, TEXTOID, BOOLOID));

	for (int i = 0; i < rows->count; i++)
	{
		Cascade *cascade = palloc(sizeof(Cascade));

		*cascade = (Cascade){rows_text(rows, i, 0), rows_text(rows, i, 1), rows_bool(rows, i, 2)};
		effects->cascades = lappend(effects->cascades, cascade);
	}
}

static void
read_triggers(RemoteEffects *effects, const char *with, const char *server)
{
	Rows *rows = ask(effects, with, TRIGGERS_SQL,
					 list_make5_oid(TEXTOID, TEXTOID, BOOLOID, BOOLOID, TEXTOID));

	for (int i = 0; i < rows->count; i++)
	{
		RemoteTrigger *trigger = palloc(sizeof(RemoteTrigger));

		trigger->is_rule = rows_bool(rows, i, 2);
		trigger->may_skip = rows_bool(rows, i, 3);
		trigger->function = rows_text(rows, i, 4);
		trigger->label =
			psprintf("%s \"%s\" of %s on server \"%s\"", trigger->is_rule ? "rule" : "trigger",
					 rows_text(rows, i, 0), rows_text(rows, i, 1), server);
		effects->triggers = lappend(effects->triggers, trigger);
	}
}

static void
read_targets(RemoteEffects *effects, const char *with, const char *server)
{
	Rows *rows = ask(effects, with, TARGETS_SQL, list_make2_oid(TEXTOID, TEXTOID));

	for (int i = 0; i < rows->count; i++)
	{
		CascadeTarget *target = palloc(sizeof(CascadeTarget));

		target->name = psprintf("%s.%s", quote_identifier(server), rows_text(rows, i, 0));
		target->heaps = rows_text(rows, i, 1);
		effects->targets = lappend(effects->targets, target);
	}
}

/*
 * Find the deferred constraints that the change may set off.  If a trigger fires, that is all of
 * them, since it may write to any table.
 */
static void
read_deferred(RemoteEffects *effects, const char *with)
{
	char *query = psprintf(DEFERRED_SQL, effects->triggers != NIL ? "true" : "false");

	effects->deferred = rows_text(ask(effects, with, query, list_make1_oid(TEXTOID)), 0, 0);
}

static int64
read_stamp(const RemoteEffects *effects)
{
	return rows_int(remote_query(effects->heap, list_make1_oid(INT8OID), STAMP_SQL), 0, 0);
}

/* Might remote_effects_read() now say something else? */
bool
remote_effects_outdated(const RemoteEffects *effects)
{
	return remote_server_of(effects->heap) != effects->server ||
		   read_stamp(effects) != effects->stamp;
}

/*
 * Ask the server of "heap", one of the rule's foreign tables, what a pass sets off there.  Call it
 * as the owner, after remote_reach().
 */
RemoteEffects *
remote_effects_read(const Rule *rule, Oid heap)
{
	MemoryContext context = CurrentMemoryContext;
	const ForeignServer *server = GetForeignServer(remote_server_of(heap));
	char *failure =
		psprintf("cannot read the foreign keys and triggers on server \"%s\"", server->servername);
	char *with = with_reached_sql(rule, server->serverid);
	RemoteEffects *effects = palloc(sizeof(RemoteEffects));

	*effects = (RemoteEffects){
		.server = server->serverid, .heap = heap, .heaps = heaps_foreign(rule->heaps)};
	PG_TRY();
	{
		effects->stamp = read_stamp(effects);
		read_cascades(effects, with);
		read_triggers(effects, with, server->servername);
		read_deferred(effects, with);
		if (effects->cascades != NIL && rule->assignments == NIL)
			read_targets(effects, with, server->servername);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, failure, NULL);
	}
	PG_END_TRY();
	return effects;
}

/* Of a list of RemoteEffects, the server's; or NULL. */
const RemoteEffects *
remote_effects_on(const List *effects, Oid server)
{
	ListCell *cell;

	foreach(cell, effects)
	{
		if (((RemoteEffects *) lfirst(cell))->server == server)
			return lfirst(cell);
	}
	return NULL;
}

/* The first cascade that reaches the rows of this foreign table of the same server; or NULL. */
const Cascade *
remote_cascade_to(const RemoteEffects *effects, Oid relid)
{
	char *digits;
	ListCell *cell;

	if (effects->cascades == NIL)
		return NULL;
	digits = name_digits(relid);
	foreach(cell, effects->cascades)
	{
		if (strcmp(((Cascade *) lfirst(cell))->table, digits) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * A row for each target, with the remote session's own count of the rows that it has deleted there;
 * NULL if the server does not count.  The count includes what was rolled back, so only the
 * difference across statements that succeed means anything.
 */
Rows *
remote_count_deleted(const RemoteEffects *effects)
{
	List *values = NIL;
	ListCell *cell;

	Assert(effects->targets != NIL);
	foreach(cell, effects->targets)
		values =
			lappend(values, psprintf("(%d, %s::oid[])", foreach_current_index(cell),
									 quote_literal_cstr(((CascadeTarget *) lfirst(cell))->heaps)));
	return remote_query(
		effects->heap, list_make1_oid(INT8OID),
		psprintf("SELECT (SELECT sum(pg_stat_get_xact_tuples_deleted(heap)) "
				 "FROM unnest(heaps) heap WHERE current_setting('track_counts')::bool) "
				 "FROM (VALUES %s) v (place, heaps) ORDER BY place",
				 strings_join(values, ", ")));
}
