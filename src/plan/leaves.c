/*
 * Native partitions whose range key is the policy's time.
 *
 * Bounds come from the catalog.  They only say which leaves are worth trying: a leaf's rows are
 * judged again, under a lock, before it is dropped.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/leaves.h"
#include "plan/rule_time.h"

typedef struct Survey
{
	const Rule *rule;
	Leaves *leaves;
	bool may_wait;
} Survey;

/*
 * The partition's bound as the catalog stores it.  NULL if the table is gone, or is no partition.
 */
char *
leaf_bound(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool isnull = true;
	Datum bound = HeapTupleIsValid(tuple)
					  ? SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull)
					  : (Datum) 0;
	char *printed = isnull ? NULL : TextDatumGetCString(bound);

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return printed;
}

/*
 * The partition's constraint, with those of its ancestors, as a condition on "t".  The server's own
 * function for this would wait for a lock on the leaf.
 */
static char *
bound_sql(Oid relid)
{
	char *bound = leaf_bound(relid);
	Oid parent = bound != NULL ? get_partition_parent(relid, true) : InvalidOid;
	Relation table;
	List *conditions;

	if (bound == NULL)
		return NULL;
	table = table_open(parent, AccessShareLock);
	conditions = get_qual_from_partbound(table, stringToNode(bound));
	table_close(table, NoLock);
	return sql_and(bound_sql(parent),
				   conditions != NIL
					   ? expression_deparse((Node *) make_ands_explicit(conditions), parent, true)
					   : NULL);
}

/*
 * A condition that the row "t" belongs in one of these leaves.  Unlike a test of tableoid, it lets
 * the planner prune the others.
 */
char *
leaves_bounds_sql(const List *heaps)
{
	char *bounds = NULL;
	ListCell *cell;

	foreach(cell, heaps)
		bounds = sql_or(bounds, sql_or_else(bound_sql(lfirst_oid(cell)), "true"));
	return bounds;
}

static TimeSpan
bound_time(const Rule *rule, const List *datums, TimestampTz unbounded)
{
	const PartitionRangeDatum *datum = linitial(datums);
	TimeSpan span;

	if (datum->kind != PARTITION_RANGE_DATUM_VALUE ||
		!time_format_read_bound(rule->time_format, ((Const *) datum->value)->constvalue, &span))
		return (TimeSpan){unbounded, unbounded};
	return span;
}

static bool
is_split_by_time(const Rule *rule, Oid relid)
{
	const Column *key = rule_range_key(relid);

	return key != NULL && strcmp(key->name, rule->time->column->name) == 0;
}

/*
 * Narrow the parent's range by the leaf's own bound.  Notes the first leaf whose upper bound is a
 * value that cannot be read as a time.
 */
static Range
narrow(const Survey *survey, Range range, const Leaf *leaf)
{
	const Rule *rule = survey->rule;
	const PartitionBoundSpec *spec = stringToNode(leaf->bound);

	range.is_default |= spec->is_default;
	if (!spec->is_default)
	{
		TimeSpan lower = bound_time(rule, spec->lowerdatums, DT_NOBEGIN);
		TimeSpan upper = bound_time(rule, spec->upperdatums, DT_NOEND);

		range.lower = Max(range.lower, lower.start);
		range.upper = Min(range.upper, upper.start);
		range.spans |= lower.end > lower.start;
		if (upper.start == DT_NOEND && rule->time_format->kind != TIME_NATIVE &&
			rule->time_format->kind != TIME_EPOCH &&
			linitial_node(PartitionRangeDatum, spec->upperdatums)->kind ==
				PARTITION_RANGE_DATUM_VALUE &&
			!OidIsValid(survey->leaves->timeless))
			survey->leaves->timeless = leaf->relid;
	}
	return range;
}

bool
leaves_are_detached(const Rule *rule)
{
	return strcmp(policy_text(rule->policy, OPT_LEAVES), "detach") == 0;
}

static void
add_stuck(Leaves *leaves, Oid relid, const char *cause)
{
	StuckLeaf *leaf = palloc(sizeof(StuckLeaf));

	*leaf = (StuckLeaf){relid, cause};
	if (leaves->detaches)
		leaves->stuck = lappend(leaves->stuck, leaf);
}

/* Add the heap to the lists of stuck, unexpired or waiting leaves, as far as its range says so. */
static void
classify_heap(Survey *survey, Oid heap, const Range *range)
{
	const Rule *rule = survey->rule;
	Leaves *leaves = survey->leaves;

	if (range->is_default)
		add_stuck(leaves, heap, "it is a DEFAULT leaf");
	else if (range->lower <= rule->cutoff && range->upper == DT_NOEND)
		add_stuck(leaves, heap, "its upper bound is not a time");
	else if (range->upper <= rule->cutoff && range->newest)
		add_stuck(leaves, heap, "it is the newest leaf");

	if (range->lower > rule->cutoff)
		leaves->unexpired = lappend_oid(leaves->unexpired, heap);
	else if (survey->may_wait && !range->is_default && range->upper > rule->cutoff &&
			 range->lower != DT_NOBEGIN &&
			 range->upper <=
				 period_after(range->lower, policy_period(rule->policy, OPT_EXPIRE_AFTER)))
	{
		leaves->waiting = lappend_oid(leaves->waiting, heap);

		/* The time of a day is its end, which is the start of the next leaf. */
		leaves->waiting_from = Min(leaves->waiting_from, range->lower + range->spans);
	}
}

static int
compare_age(const ListCell *left, const ListCell *right)
{
	const Leaf *a = lfirst(left);
	const Leaf *b = lfirst(right);

	return a->range.upper < b->range.upper ? -1 : a->range.upper > b->range.upper;
}

static void
walk(Survey *survey, Oid relid, const Range *range)
{
	bool by_time = is_split_by_time(survey->rule, relid);
	List *children = find_inheritance_children(relid, NoLock);
	TimestampTz latest = DT_NOBEGIN;
	List *found = NIL;
	ListCell *cell;

	survey->leaves->apply |= by_time;
	foreach(cell, children)
	{
		Leaf *leaf = palloc(sizeof(Leaf));
		Range *own = &leaf->range;

		*leaf = (Leaf){lfirst_oid(cell), relid, leaf_bound(lfirst_oid(cell)), *range};
		if (leaf->bound == NULL)
			continue;
		if (by_time)
			*own = narrow(survey, *range, leaf);
		if (!own->is_default)
			latest = Max(latest, own->upper);
		found = lappend(found, leaf);
	}
	list_sort(found, compare_age);
	foreach(cell, found)
	{
		Leaf *leaf = lfirst(cell);
		Range *own = &leaf->range;

		own->newest &= own->upper >= latest;
		/*
		 * Only a partition by time goes whole.  If a hash or list partition were dropped, the range
		 * above it would refuse some inserts.
		 */
		if (by_time && own->upper <= survey->rule->cutoff && !own->newest && !own->is_default)
			survey->leaves->expired = lappend(survey->leaves->expired, leaf);
		if (get_rel_relkind(leaf->relid) == RELKIND_PARTITIONED_TABLE)
			walk(survey, leaf->relid, own);
		else
			classify_heap(survey, leaf->relid, own);
	}
}

/* Rows (table, cause) for the members of the family whose drop would differ from a delete. */
static Rows *
find_obstacles(const Rule *rule)
{
	return catalog_query(
		"SELECT tgrelid, format('%s has the delete trigger %I', tgrelid::regclass, tgname) "
		"FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = ANY ($1) AND tgtype & 8 <> 0 AND "
		"tgenabled <> 'D' AND p.pronamespace NOT IN ('pg_catalog'::regnamespace, '_retention'::regnamespace) "
		"UNION ALL SELECT ev_class, format('%s has a delete rule', ev_class::regclass) FROM pg_rewrite "
		"WHERE ev_class = ANY ($1) AND ev_type = '4' "
		"UNION ALL SELECT CASE WHEN t.relid = ANY ($1) THEN t.relid ELSE $2 END, "
		"format('%s is in the publication %I', t.relid::regclass, pubname) "
		"FROM pg_publication, pg_get_publication_tables(pubname::text) t WHERE t.relid = ANY ($1 || $3) "
		"UNION ALL SELECT c.oid, format(CASE c.relkind WHEN 'f' THEN '%s is a foreign table' "
		"ELSE CASE c.relowner WHEN $4 THEN '%s is in a schema that its owner may not use' "
		"ELSE '%s has another owner' END END, c.oid::regclass) FROM pg_class c WHERE c.oid = ANY ($1) AND "
		"(c.relkind = 'f' OR c.relowner <> $4 OR NOT has_schema_privilege($4, c.relnamespace, 'USAGE')) "
		"UNION ALL SELECT c.oid, format('%s depends on %s', pg_describe_object(d.classid, d.objid, 0), "
		"c.oid::regclass) FROM pg_class c JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND "
		"d.refobjid = c.oid WHERE c.oid = ANY ($1) AND c.oid <> $2 AND d.deptype = 'n' AND "
		"d.classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)",
		"OoOo", relation_family(rule->relid), rule->relid, relation_ancestors(rule->relid),
		relation_owner(rule->relid));
}

/* NULL if none of find_obstacles() concerns this leaf. */
static const char *
obstacle_of(const Rows *obstacles, Oid relid)
{
	List *line = relation_line(relid);

	for (int i = 0; i < obstacles->count; i++)
	{
		if (list_member_oid(line, rows_oid(obstacles, i, 0)))
			return rows_text(obstacles, i, 1);
	}
	return NULL;
}

/*
 * Take the leaves whose drop would differ from a delete off the list of expired ones.  If any leaf
 * of the table has such an obstacle, no rows wait for their leaf.
 */
static void
remove_obstructed(const Rule *rule, Leaves *leaves)
{
	Rows *obstacles = NULL;
	List *unobstructed = NIL;
	ListCell *cell;

	if (rule->graph->related_count > 0)
		leaves->obstacle = "it has related tables";
	else if (sinks_obstacle(rule, PATH_LEAF) != NULL)
		leaves->obstacle = psprintf("it has %s", sinks_obstacle(rule, PATH_LEAF)->name);
	else if (rule->graph->referenced)
		leaves->obstacle = "a foreign key references it";
	else if (rule->foreign && !rule_goes_by_own_age(rule))
		leaves->obstacle = "it has foreign leaves, and more than a row's own age decides";
	else
		obstacles = find_obstacles(rule);
	if (obstacles != NULL && obstacles->count == 0)
		return;
	leaves->waiting = NIL;
	foreach(cell, leaves->expired)
	{
		Oid relid = ((Leaf *) lfirst(cell))->relid;
		const char *cause = obstacles != NULL ? obstacle_of(obstacles, relid)
											  : psprintf("of its table: %s", leaves->obstacle);

		if (cause == NULL)
			unobstructed = lappend(unobstructed, lfirst(cell));
		else
			add_stuck(leaves, relid, cause);
	}
	leaves->expired = unobstructed;
	if (obstacles != NULL)
		leaves->obstacle = rows_text(obstacles, 0, 1);
}

/*
 * Find which leaves have expired whole, which wait, and which have not begun to expire.  With
 * "explain", it finds the obstacle to dropping even if no leaf is ready to go or to wait.
 */
Leaves *
leaves_survey(const Rule *rule, bool explain)
{
	const Policy *policy = rule->policy;
	Leaves *leaves = palloc0(sizeof(Leaves));
	bool whole = (policy->action->paths & PATH_LEAF) != 0 &&
				 strcmp(policy_text(policy, OPT_LEAVES), "delete_rows") != 0;
	Survey survey = {rule, leaves,
					 whole && !rule->has_overrides && rule->expire_if == NULL &&
						 !policy_has(policy, OPT_MAX_TOTAL_ROWS)};
	const TimeFormat *format = rule->time_format;

	leaves->detaches = leaves_are_detached(rule);
	leaves->waiting_from = DT_NOEND;
	if (rule->cutoff == NO_TIME || rule->time == NULL || rule->time->column == NULL ||
		get_rel_relkind(rule->relid) != RELKIND_PARTITIONED_TABLE ||
		(format->kind == TIME_PATTERN && !time_pattern_sorts(format->pattern)))
		return leaves;
	walk(&survey, rule->relid, &(Range){DT_NOBEGIN, DT_NOEND, false, false, true});

	/* Other values need not lie between the times of their leaf's bounds. */
	if (format->kind != TIME_NATIVE && !format->is_number)
		leaves->unexpired = NIL;
	leaves->apply &= whole;
	if (!leaves->apply)
		leaves->expired = NIL;
	else if (explain || leaves->expired != NIL || leaves->waiting != NIL)
		remove_obstructed(rule, leaves);
	return leaves;
}

/*
 * Must an expired unit wait until its leaf can go whole?  For a row, give its heap.  For a
 * partition, give InvalidOid, and its time decides.
 */
bool
leaves_make_wait(const Leaves *leaves, Oid heap, TimestampTz time)
{
	if (leaves->waiting == NIL)
		return false;
	return OidIsValid(heap) ? list_member_oid(leaves->waiting, heap) : time >= leaves->waiting_from;
}
