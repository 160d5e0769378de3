/*
 * retention_ingest: store a query's rows as a dataset's next run.
 *
 * The source and the INSERT run as the caller.  What is read of the table's existing rows, and the
 * purge in a replace, run as its owner, like any pass.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/apply.h"
#include "api/runs.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "base/statement.h"
#include "ingest/late_commits.h"
#include "ingest/marks.h"
#include "metadata/ingest.h"
#include "metadata/locks.h"
#include "pass/pass.h"
#include "plan/leaves.h"
#include "plan/rule_sql.h"
#include "policy/keys.h"

PG_FUNCTION_INFO_V1(retention_ingest);

typedef enum Mode
{
	MODE_APPEND,
	MODE_REPLACE,
	MODE_INCREMENTAL
} Mode;

static const char *const mode_names[] = {"append", "replace", "incremental"};

typedef struct Ingest
{
	Rule *rule;
	Mode mode;
	Source *source;
	const SourceColumn *incremental; /* or NULL */
	const Column *run_column;

	RunKey key;
	List *dataset_values; /* see key_values() */
	char *in_dataset;	  /* a condition on "t", or NULL */

	int64 entry; /* of the dataset, in the catalog */
	List *marks;
	int64 run;
} Ingest;

static Mode
parse_mode(const char *typed)
{
	for (Mode mode = 0; mode <= MODE_INCREMENTAL; mode++)
	{
		if (pg_strcasecmp(string_trim(typed), mode_names[mode]) == 0)
			return mode;
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown mode \"%s\"", typed),
		errhint("Use 'append', 'replace' or 'incremental'.  For a sliding window, append under a "
				"policy with keep_last or expire_after."));
}

static const Column *
find_run_column(const Rule *rule)
{
	const Column *column = linitial(rule->partition);
	Oid type = getBaseType(column->type);

	if (list_length(rule->partition) > 1 || (type != INT2OID && type != INT4OID && type != INT8OID))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("retention_ingest() needs one integer partition_by column, but policy \"%s\" "
				   "has %s",
				   rule->policy->name,
				   list_length(rule->partition) > 1
					   ? columns_spelling(rule->partition)
					   : psprintf("%s, of type %s", column->quoted, format_type_be(type))),
			errhint("Give the table a bigint column for run numbers, or INSERT the rows and call "
					"retention_record_run()."));
	if (rule->time != NULL && rule->time->column != NULL &&
		rule->time->column->number == column->number)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("partition_by column \"%s\" holds a time, not a run number", column->name),
				errhint("INSERT the rows and call retention_record_run()."));
	return column;
}

static void
bind_dataset(Ingest *ingest, NullableDatum dataset)
{
	const Rule *rule = ingest->rule;
	RoleSwitch role;

	if (dataset.isnull && rule->dataset != NIL)
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("policy \"%s\" has dataset_by, so dataset must give %s", rule->policy->name,
				   columns_spelling(rule->dataset)),
			errhint("Use dataset => '{\"%s\": ...}'.", ((Column *) linitial(rule->dataset))->name));
	if (dataset.isnull)
		return;
	if (rule->dataset == NIL && JB_ROOT_IS_OBJECT(DatumGetJsonbP(dataset.value)) &&
		JB_ROOT_COUNT(DatumGetJsonbP(dataset.value)) == 0)
		return;
	if (rule->dataset == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("dataset is given, but policy \"%s\" has no dataset_by", rule->policy->name),
				errhint("Leave it out: the whole table is one dataset."));
	ingest->key = key_canonical(rule, dataset.value, false);
	policy_enter(rule->policy, &role);
	ingest->dataset_values = key_values(rule->dataset, ingest->key.dataset);
	ingest->in_dataset = key_match_sql(rule->dataset, ingest->dataset_values);
	role_leave(&role);
}

static void
bind_source(Ingest *ingest, const char *sql, const char *incremental)
{
	Oid relid = ingest->rule->relid;

	ingest->source = source_parse(sql, relid);
	if (source_column(ingest->source, ingest->run_column->name) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source returns column \"%s\", which takes the run number",
					   ingest->run_column->name),
				errhint("Leave that column out of the query."));
	if (incremental == NULL && ingest->mode == MODE_INCREMENTAL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("mode 'incremental' needs incremental_column"),
				errhint("Name a column that rises with each new row, such as an id."));
	if (incremental == NULL)
		return;
	if (ingest->mode != MODE_INCREMENTAL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("incremental_column has no meaning in mode '%s'", mode_names[ingest->mode]),
				errhint("Use mode => 'incremental', or leave incremental_column out."));
	ingest->incremental = source_column(
		ingest->source, column_require(relid, incremental, "incremental_column")->name);
	if (ingest->incremental == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("source does not return incremental_column \"%s\"", incremental),
				errhint("Add it to the query's columns."));
	if (!OidIsValid(column_less_than(ingest->incremental->target)) ||
		!OidIsValid(column_less_than(&(Column){.type = ingest->incremental->type})))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("incremental_column \"%s\" has a type that cannot be sorted", incremental),
				errhint("Name a column that rises with each new row, such as an id."));
}

/* Refuse a replace where the policy does not allow runs to be deleted at once. */
static void
check_replace(const Rule *rule)
{
	const Policy *policy = rule->policy;
	const char *cause = policy_why_inactive(policy);

	if (policy_has(policy, OPT_EXPORT_ONLY))
		cause = "under export_only, a run goes only after it is marked as exported";
	else if (policy->action->updates)
		cause = "a policy with archive_set deletes nothing";
	else if (leaves_are_detached(rule))
		cause = "a policy with leaves => 'detach' deletes nothing";
	else if (policy_has(policy, OPT_MASK_FIRST))
		cause = "mask_first needs a pass that commits as it goes";
	if (cause != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot replace runs of policy \"%s\": %s", policy->name, cause),
				errhint("Use mode => 'append', which removes nothing."));
	require_real_pass(&(PassRequest) PASS_REQUEST_DEFAULTS);
}

/* The greatest plausible value of a column in the dataset, cast to "type", as text; or NULL. */
static char *
greatest_stored(const Ingest *ingest, const Column *column, Oid type)
{
	char *value = column_sql("t", column);
	char *greatest = NULL;
	RoleSwitch role;
	Rows *rows;

	policy_enter(ingest->rule->policy, &role);
	rows = statement_rows(
		NULL,
		psprintf("SELECT v::%s FROM (SELECT %s FROM %s t%s ORDER BY 1 DESC LIMIT 1) g (v)",
				 sql_type(type, -1), value, ingest->rule->table,
				 sql_where(sql_and(ingest->in_dataset,
								   sql_or_else(mark_is_plausible_sql(column->type, value),
											   psprintf("%s IS DISTINCT FROM NULL", value))))));
	if (rows->count > 0)
		greatest = rows_text(rows, 0, 0);
	role_leave(&role);
	return greatest;
}

static void
number_run(Ingest *ingest)
{
	const Column *column = ingest->run_column;
	Oid type = getBaseType(column->type);
	int64 limit = type == INT2OID ? PG_INT16_MAX : type == INT4OID ? PG_INT32_MAX : PG_INT64_MAX;
	char *stored = greatest_stored(ingest, column, INT8OID);
	int64 last = ingest_last_run(ingest->entry, ingest->rule->policy, column->name);

	if (stored != NULL)
		last = Max(last, (int64) strtoll(stored, NULL, 10));
	if (last >= limit)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("column \"%s\" cannot hold a run number above " INT64_FORMAT, column->name,
					   last),
				errhint("Change its type to bigint, then confirm with retention_alter_policy()."));
	ingest->run = last + 1;
	ingest->key.partition =
		psprintf("{%s: " INT64_FORMAT "}", string_as_json(column->name), ingest->run);
}

/*
 * The mark for incremental_column.  A column's first mark is the greatest value that the table has,
 * so that rows from earlier loads are not ingested again.
 */
static Mark *
incremental_mark(Ingest *ingest)
{
	const SourceColumn *column = ingest->incremental;
	Mark *mark;
	ListCell *cell;

	foreach(cell, ingest->marks)
	{
		mark = lfirst(cell);
		if (strcmp(mark->column, column->target->name) != 0)
			continue;
		if (mark_is_plausible(column, mark->value))
			return mark;
		ingest->marks = foreach_delete_current(ingest->marks, cell);
	}
	mark = palloc(sizeof(Mark));
	*mark = (Mark){column->target->name, greatest_stored(ingest, column->target, column->type),
				   MARK_ROWS_UNKNOWN};
	ingest->marks = lappend(ingest->marks, mark);
	return mark;
}

/*
 * Raise the dataset's marks.  Every mode does this, since a mark is the greatest value ever
 * ingested.
 */
static void
advance_marks(const Ingest *ingest, Store *rows)
{
	ListCell *cell;

	foreach(cell, ingest->marks)
	{
		Mark *mark = lfirst(cell);
		const SourceColumn *column = source_column(ingest->source, mark->column);

		if (column == NULL)
			continue;
		mark_advance(mark, column, rows, ingest->mode == MODE_REPLACE);
		ingest_save_mark(ingest->entry, mark);
	}
}

/* The source may return the dataset's columns, but only with the dataset's values. */
static void
check_dataset_column(const Ingest *ingest, Store *rows, Column *column, char *value)
{
	Statement *statement = statement_create();
	Rows *strays = statement_rows(
		statement,
		psprintf("SELECT t.* FROM (SELECT %s::%s AS %s FROM %s) t WHERE (%s) IS NOT TRUE LIMIT 1",
				 column->quoted, sql_type(column->type, -1), column->quoted,
				 statement_source(statement, rows),
				 key_match_sql(list_make1(column), list_make1(value))));

	if (strays->count > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source returns a row that is not of dataset %s", ingest->key.dataset),
				errdetail("Its column \"%s\" is %s.", column->name,
						  sql_or_else(rows_text(strays, 0, 0), "NULL")),
				errhint("Ingest each dataset by its own call, with a WHERE clause in the query."));
}

static int64
insert_rows(const Ingest *ingest, Store *rows)
{
	Statement *statement = statement_create();
	List *targets = list_make1(pstrdup(ingest->run_column->quoted));
	List *values = list_make1(psprintf(INT64_FORMAT, ingest->run));
	ListCell *cell;
	ListCell *value;

	forboth(cell, ingest->rule->dataset, value, ingest->dataset_values)
	{
		Column *column = lfirst(cell);

		if (source_column(ingest->source, column->name) != NULL)
			check_dataset_column(ingest, rows, column, lfirst(value));
		else
		{
			targets = lappend(targets, pstrdup(column->quoted));
			values = lappend(values, pstrdup(sql_or_else(lfirst(value), "NULL")));
		}
	}
	foreach(cell, ingest->source->columns)
	{
		const Column *column = ((SourceColumn *) lfirst(cell))->target;

		targets = lappend(targets, pstrdup(column->quoted));
		values = lappend(values, column_sql("s", column));
	}
	return (int64) statement_run(statement,
								 psprintf("INSERT INTO %s (%s) SELECT %s FROM %s s",
										  ingest->rule->table, strings_join(targets, ", "),
										  strings_join(values, ", "),
										  statement_source(statement, rows)),
								 NULL, NULL);
}

/*
 * Read the rows to ingest.  If they will raise a mark, wait for late commits in any mode: otherwise
 * a later incremental ingest would miss those rows.
 */
static Store *
read_source(Ingest *ingest)
{
	Mark *mark = ingest->incremental != NULL ? incremental_mark(ingest) : NULL;
	SourceRange range = {.column = ingest->incremental,
						 .only_new = mark != NULL,
						 .from = mark != NULL ? mark->value : NULL};
	Store *rows;
	ListCell *cell;

	foreach(cell, ingest->marks)
	{
		if (range.column == NULL)
			range.column = source_column(ingest->source, ((Mark *) lfirst(cell))->column);
	}
	if (range.column == NULL)
		return source_read(ingest->source, &range);
	rows = late_commits_read(ingest->source, &range, ingest->rule->relid);
	if (mark == NULL)
		return rows;
	return mark_select_new(ingest->rule, ingest->in_dataset, ingest->source, mark, rows);
}

/* Returns the number of rows stored. */
static int64
load(Ingest *ingest)
{
	StoreMark mark = store_mark();
	volatile int64 count = 0;

	PG_TRY();
	{
		Store *rows = read_source(ingest);

		count = insert_rows(ingest, rows);
		advance_marks(ingest, rows);
	}
	PG_FINALLY();
	{
		store_close_since(mark);
	}
	PG_END_TRY();
	return count;
}

/*
 * Purge the runs that a replace supersedes.  Readers must see either the old runs or the new one,
 * so a purge that cannot finish now fails the whole ingest.
 */
static void
purge_earlier_runs(const Ingest *ingest)
{
	Policy *policy = ingest->rule->policy;
	const Graph *graph = ingest->rule->graph;
	PassRequest request = PASS_REQUEST_DEFAULTS;
	PassRecord *pass;

	request.supersede =
		sql_and(ingest->in_dataset,
				psprintf("%s < " INT64_FORMAT, column_sql("t", ingest->run_column), ingest->run));
	for (int i = 0; i <= graph->related_count; i++)
		lock_wait_for_passes(graph_table(graph, i)->relid);
	pass = pass_apply(policy, &request);
	if (pass->status != PASS_DONE)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not purge the earlier runs of policy \"%s\": %s", policy->name,
					   sql_or_else(pass->detail, pass_status_names[pass->status])),
				errdetail("Nothing was ingested."),
				errhint("Try again when the other transaction has ended."));
	if (pass->counts.skipped > 0)
		ereport(NOTICE,
				errmsg("some earlier runs of policy \"%s\" stay: %s", policy->name, pass->detail));
}

Datum
retention_ingest(PG_FUNCTION_ARGS)
{
	Ingest ingest = {.rule = runs_open_policy(fcinfo, "retention_ingest()")};
	const Policy *policy = ingest.rule->policy;
	int64 count;

	ingest.mode = parse_mode(argument_required_text(fcinfo, 2, "mode"));
	ingest.run_column = find_run_column(ingest.rule);
	bind_dataset(&ingest, fcinfo->args[4]);
	bind_source(&ingest, argument_required_text(fcinfo, 1, "source"), argument_text(fcinfo, 3));
	if (ingest.mode == MODE_REPLACE)
		check_replace(ingest.rule);

	/* The snapshot is taken after the wait, to see what the ingest before this one saw and did. */
	ingest.entry = ingest_take_turn(policy->name, ingest.key.dataset);
	PushActiveSnapshot(GetTransactionSnapshot());
	ingest.marks = ingest_marks(ingest.entry);
	number_run(&ingest);
	ingest_save_run(ingest.entry, ingest.run);
	count = load(&ingest);
	run_record(policy->name, &ingest.key, GetCurrentTimestamp());
	PopActiveSnapshot();
	if (ingest.mode == MODE_REPLACE)
		purge_earlier_runs(&ingest);

	srf_begin(fcinfo);
	srf_put(fcinfo, (Datum[]){Int64GetDatum(ingest.run), Int64GetDatum(count)},
			(bool[]){false, false});
	return (Datum) 0;
}
