/*
 * The option archive_set: what it may assign, and when a row has reached its target.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

static bool
is_key(const Rule *rule, const Assignment *assignment)
{
	return rule->partition != NIL && columns_position(rule->keys, assignment->column->name) >= 0;
}

/* The assignment to this column, or NULL if there is none. */
static const Assignment *
rule_assignment(const Rule *rule, const Column *column)
{
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		if (((Assignment *) lfirst(cell))->column->number == column->number)
			return lfirst(cell);
	}
	return NULL;
}

/* Does archive_set give partitions new keys? */
bool
rule_archives_keys(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		if (is_key(rule, lfirst(cell)))
			return true;
	}
	return false;
}

/*
 * Does archive_set read and assign only key columns?  Then all rows of a partition get the same new
 * values, and it is enough to look at one.
 */
bool
rule_archives_by_key(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		const Assignment *assignment = lfirst(cell);

		if (!is_key(rule, assignment) || !expression_reads_only(assignment->value, rule->keys))
			return false;
	}
	return columns_have_one_spelling(rule->keys);
}

static List *
assigned_columns(const Rule *rule)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, rule->assignments)
		columns = lappend(columns, ((Assignment *) lfirst(cell))->column);
	return columns;
}

/* A column that the value reads, and that is generated from an assigned one; or NULL. */
static const Column *
regenerated_input(const Rule *rule, const Assignment *assignment)
{
	ListCell *cell;

	foreach(cell, assignment->value->columns)
	{
		const Column *column = lfirst(cell);

		if (column->generated && column_follows(rule->relid, column, assigned_columns(rule)))
			return column;
	}
	return NULL;
}

/*
 * Might this assignment change the row again if it were repeated?  Assignments to a key do not
 * count here, since rule_bad_target_sql() checks those for each partition.
 */
static bool
repeats(const Rule *rule, const Assignment *assignment)
{
	ListCell *cell;

	if (is_key(rule, assignment))
		return false;
	foreach(cell, rule->assignments)
	{
		if (expression_reads(assignment->value, ((Assignment *) lfirst(cell))->column))
			return true;
	}
	return !assignment->value->immutable || regenerated_input(rule, assignment) != NULL;
}

void
rule_bind_archive(Rule *rule)
{
	const Policy *policy = rule->policy;
	Scope scope = {rule->relid, policy->table_name, "archive_set", rule->terms.as_of};
	bool everything = !policy_expires(policy) && !policy_keeps(policy);
	ListCell *cell;

	rule->assignments = expression_assignments(&scope, policy_text(policy, OPT_ARCHIVE_SET));
	foreach(cell, rule->assignments)
	{
		const Assignment *assignment = lfirst(cell);
		const char *name = assignment->column->name;
		Expression noted = *assignment->value;

		noted.fingerprint = psprintf(
			"%s %s", fingerprint_of_column(assignment->column, rule->relid), noted.fingerprint);
		rule_note(rule, psprintf("archive_set#%d", foreach_current_index(cell)), &noted);
		if (everything && columns_position(rule->partition, name) < 0)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("archive_set would change column \"%s\" in every row", name),
				errdetail(
					"With no expiring or keep option, it may assign only partition_by columns."),
				errhint("Add expire_after or keep_last."));
		if (is_key(rule, assignment) && regenerated_input(rule, assignment) != NULL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"archive_set takes key \"%s\" from column \"%s\", which is generated from one that it assigns",
					name, regenerated_input(rule, assignment)->name),
				errhint("Write out the generated column's expression."));
		if (!repeats(rule, assignment))
			continue;
		rule->repeats = true;
		if (rule->only_where == NULL && !rule_archives_keys(rule))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("archive_set would change column \"%s\" again in every pass", name),
				errdetail("Its value reads a column that is assigned, or is not immutable."),
				assignment->value->columns == NIL
					? errhint(
						  "Add an only_where that excludes finished rows, such as '%s IS NULL'.",
						  assignment->column->quoted)
					: errhint(
						  "Add an only_where that excludes finished rows, such as a test of a column that archive_set sets to a constant."));
	}
}

/* The value that every row would get; NULL if it is not known to be a constant. */
static const Const *
constant_value(const Assignment *assignment)
{
	Node *node = eval_const_expressions(NULL, assignment->value->node);

	while (IsA(node, RelabelType) || IsA(node, CoerceToDomain))
		node = (Node *) (IsA(node, RelabelType) ? ((RelabelType *) node)->arg
												: ((CoerceToDomain *) node)->arg);
	return IsA(node, Const) ? (Const *) node : NULL;
}

/*
 * Is the column NOT NULL in every heap?  A leaf or an inheritance child may differ from its parent.
 */
static bool
all_heaps_reject_null(const Rule *rule, const Column *column)
{
	ListCell *cell;

	foreach(cell, rule->heaps)
	{
		const Column *own = column_by_name(lfirst_oid(cell), column->name);

		if (own != NULL && !own->rejects_null)
			return false;
	}
	return rule->heaps != NIL || column->rejects_null;
}

static void
check_domain(const Column *column, const Const *value)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		domain_check(value->constvalue, value->constisnull, column->type, NULL, NULL);
	}
	PG_CATCH();
	{
		error_rethrow_within(
			context,
			psprintf("archive_set could not change column \"%s\" in any row", column->name),
			"Assign a value that the column's domain allows.");
	}
	PG_END_TRY();
}

/* Refuse a constant that its column cannot hold.  The caller has entered the policy's role. */
void
rule_check_archive(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		const Column *column = ((Assignment *) lfirst(cell))->column;
		const Const *value = constant_value(lfirst(cell));

		if (value == NULL)
			continue;
		if (value->constisnull && all_heaps_reject_null(rule, column))
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("archive_set could not change column \"%s\" in any row", column->name),
					errdetail("It assigns NULL, and the column is NOT NULL."),
					errhint("Assign another value, or run ALTER TABLE %s ALTER %s DROP NOT NULL.",
							rule->table, column->quoted));
		if (get_typtype(column->type) == TYPTYPE_DOMAIN)
			check_domain(column, value);
	}
}

/* The value that the column of "t" would have after the UPDATE. */
char *
rule_new_value_sql(const Assignment *assignment)
{
	const Column *column = assignment->column;

	return sql_collate(column_cast_sql(column, assignment->value->sql), column->collation);
}

/*
 * Is this assignment compared when we test whether a row is archived already?  One that gives a new
 * value each time cannot be.  Without only_where, the row's new key then shows that it is done.
 */
bool
rule_target_includes(const Rule *rule, const Assignment *assignment)
{
	return rule->only_where != NULL || !repeats(rule, assignment);
}

/* A condition that the row "t" already has the values that these assignments give it. */
static char *
same_values_sql(const List *assignments)
{
	List *before = NIL;
	List *after = NIL;
	ListCell *cell;

	foreach(cell, assignments)
	{
		const Assignment *assignment = lfirst(cell);

		before = lappend(before,
						 column_cast_sql(assignment->column, column_sql("t", assignment->column)));
		after = lappend(after, rule_new_value_sql(assignment));
	}

	/* This compares any types, also those without "=", and takes NULL as a value. */
	return psprintf("record_image_eq(ROW(%s), ROW(%s))", strings_join(before, ", "),
					strings_join(after, ", "));
}

/* True if "t" has its target values already. */
char *
rule_at_target_sql(const Rule *rule)
{
	List *included = NIL;
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		if (rule_target_includes(rule, lfirst(cell)))
			included = lappend(included, lfirst(cell));
	}
	return same_values_sql(included);
}

/*
 * A condition that an updated row "t" has its new key, and every new value that can be computed
 * again.  NULL if there is nothing to compare.
 */
char *
rule_arrived_sql(const Rule *rule)
{

	List *relied_on = NIL;
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		const Assignment *assignment = lfirst(cell);

		if (is_key(rule, assignment) || !repeats(rule, assignment))
			relied_on = lappend(relied_on, lfirst(cell));
	}
	return relied_on != NIL ? same_values_sql(relied_on) : NULL;
}

/*
 * True if the target key of "t" has a NULL, or would itself be mapped elsewhere.  NULL if no key
 * is assigned.
 */
char *
rule_bad_target_sql(const Rule *rule)
{
	List *columns = NIL;
	List *archived = NIL;
	List *of_keys = NIL;
	char *null_key = NULL;
	ListCell *cell;

	if (!rule_archives_keys(rule))
		return NULL;
	foreach(cell, rule->assignments)
	{
		const Assignment *assignment = lfirst(cell);

		if (!is_key(rule, assignment))
			continue;
		of_keys = lappend(of_keys, lfirst(cell));
		null_key = sql_or(null_key, psprintf("%s IS NULL", assignment->value->sql));
		columns = list_concat(lappend(columns, assignment->column), assignment->value->columns);
	}
	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);
		const Assignment *assignment = rule_assignment(rule, column);

		if (columns_position(columns, column->name) == foreach_current_index(cell))
			archived =
				lappend(archived, psprintf("%s AS %s",
										   assignment != NULL ? rule_new_value_sql(assignment)
															  : column_sql("t", column),
										   column->quoted));
	}
	return psprintf("CASE WHEN %s THEN true ELSE (SELECT NOT %s FROM (SELECT %s) t) END", null_key,
					same_values_sql(of_keys), strings_join(archived, ", "));
}

/* The new key of "t" as the audit shows it: its partition_by columns, and others that change. */
char *
rule_target_key_sql(const Rule *rule)
{
	List *columns = NIL;
	List *values = NIL;
	ListCell *cell;

	foreach(cell, rule->keys)
	{
		const Assignment *assignment = rule_assignment(rule, lfirst(cell));

		if (assignment == NULL && foreach_current_index(cell) < list_length(rule->dataset))
			continue;
		columns = lappend(columns, lfirst(cell));
		values = lappend(values, assignment != NULL ? rule_new_value_sql(assignment)
													: column_sql("t", lfirst(cell)));
	}
	return rule_sql_key_object(columns, values);
}

/* Does a partition cease to exist under its key once the pass has taken it? */
bool
rule_ends_runs(const Rule *rule)
{
	return rule->assignments == NIL || rule_archives_keys(rule);
}
