/*
 * SQL that users write in options: conditions, values, SET lists and queries.
 *
 * Users' text never becomes part of a statement.  It is parsed and analysed on its own, under the
 * search path in force, and printed back with every name qualified.  So it cannot close a bracket,
 * and no name of the surrounding statement can capture one of its own.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"

#define SET_PREFIX "UPDATE t SET "

typedef struct Reader
{
	const Scope *scope;
	const char *text;
	ParseState *state;
	Relation table;
	List **outdated; /* if not NULL, gets each ColumnRef that has the table's old name */
} Reader;

typedef struct Trial
{
	const Scope *scope;
	const char *text;
} Trial;

typedef struct Survey
{
	const Scope *scope;
	Expression *expression;
	Index depth;
	const char *text;
} Survey;

static TimestampTz current_as_of = DT_NOBEGIN;

PG_FUNCTION_INFO_V1(retention_as_of);

/* Set what retention_as_of() returns, DT_NOBEGIN outside a pass.  Returns the previous value. */
TimestampTz
as_of_exchange(TimestampTz as_of)
{
	TimestampTz previous = current_as_of;

	current_as_of = as_of;
	return previous;
}

Datum
retention_as_of(PG_FUNCTION_ARGS)
{
	(void) fcinfo;
	PG_RETURN_TIMESTAMPTZ(current_as_of != DT_NOBEGIN ? current_as_of
													  : GetCurrentTransactionStartTimestamp());
}

static bool
is_as_of(Oid function)
{
	return function >= FirstNormalObjectId && get_func_nargs(function) == 0 &&
		   strcmp(get_func_name(function), "retention_as_of") == 0 &&
		   strcmp(quote_identifier(get_namespace_name(get_func_namespace(function))),
				  extension_schema()) == 0;
}

/*
 * Replace calls of retention_as_of() by a constant, which lets the planner estimate and prune, and
 * can be sent to another server.
 */
static Node *
replace_as_of(Node *node, void *scope)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, FuncExpr) && is_as_of(((FuncExpr *) node)->funcid))
		return (Node *) makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
								  TimestampTzGetDatum(((Scope *) scope)->as_of), false,
								  FLOAT8PASSBYVAL);
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace_as_of, scope, 0);
	return expression_tree_mutator(node, replace_as_of, scope);
}

/*
 * Is it neither built in nor _retention.time_of()?  Minimum periods call the latter, which reads
 * only its arguments.
 */
static bool
is_users_function(Oid function)
{
	return function >= FirstNormalObjectId &&
		   (strcmp(get_func_name(function), "time_of") != 0 ||
			strcmp(get_namespace_name(get_func_namespace(function)), "_retention") != 0);
}

/* May its result depend on other rows, or on chance?  A user's stable function may run queries. */
static bool
function_reads_other_rows(Oid function, void *arg)
{
	char volatility = func_volatile(function);

	(void) arg;
	return volatility == PROVOLATILE_VOLATILE ||
		   (volatility == PROVOLATILE_STABLE && is_users_function(function));
}

static bool
note_users_function(Oid function, void *arg)
{
	Expression *expression = arg;

	if (is_users_function(function))
		expression->functions = list_append_unique_oid(expression->functions, function);
	return false;
}

/*
 * Note a constant that depends on the clock, as 'today' does, or on DateStyle, as '01/02/2026'
 * does.  Its parsed value no longer shows that, so this reads the text.
 */
static void
survey_time_constant(Survey *survey, const Const *constant)
{
	static const char *const relative[] = {"now", "today", "tomorrow", "yesterday"};
	const char *typed;
	char first[3];
	char second[3];

	if (constant->location < 0 || (size_t) constant->location >= strlen(survey->text) ||
		survey->text[constant->location] != '\'' ||
		TypeCategory(constant->consttype) != TYPCATEGORY_DATETIME)
		return;
	typed = survey->text + constant->location + 1;
	typed = string_trim(pnstrdup(typed, strcspn(typed, "'")));
	for (size_t i = 0; i < lengthof(relative); i++)
		survey->expression->reads_clock |=
			pg_strncasecmp(typed, relative[i], strlen(relative[i])) == 0;
	if (sscanf(typed, "%2[0-9]%*1[./-]%2[0-9]", first, second) == 2 && strcmp(first, second) != 0)
		survey->expression->ambiguous_date = typed;
}

/* Refuse an ambiguous date unless the session reads the month first, as passes always do. */
void
expression_check_date_order(const char *ambiguous_date)
{
	if (ambiguous_date != NULL && DateOrder != DATEORDER_MDY)
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("the date '%s' depends on DateStyle", ambiguous_date),
				errdetail("Passes would read its month first, unlike this session."),
				errhint("Write it as 'YYYY-MM-DD'."));
}

static bool
survey_node(Node *node, void *arg)
{
	Survey *survey = arg;
	Expression *expression = survey->expression;

	if (node == NULL)
		return false;
	if (check_functions_in_node(node, function_reads_other_rows, NULL))
		expression->reads_other_rows = true;
	(void) check_functions_in_node(node, note_users_function, expression);
	if (IsA(node, CoerceToDomain) || expression->functions != NIL)
		expression->users_code = true;
	if (IsA(node, Const))
		survey_time_constant(survey, (Const *) node);
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == survey->depth)
	{
		AttrNumber number = ((Var *) node)->varattno;
		Column *column = number > 0 ? column_by_number(survey->scope->relid, number) : NULL;

		if (column == NULL)
			expression->whole_row = true;
		else if (columns_position(expression->columns, column->name) < 0)
			expression->columns = lappend(expression->columns, column);
	}
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			expression->relations =
				list_append_unique_oid(expression->relations, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, survey_node, survey);
	expression->reads_other_rows = true;
	survey->depth++;
	(void) query_tree_walker((Query *) node, survey_node, survey, QTW_EXAMINE_RTES_BEFORE);
	survey->depth--;
	return false;
}

/* Print an expression with all names qualified.  With "aliased", a column is "t.column". */
char *
expression_deparse(Node *node, Oid relid, bool aliased)
{
	int level = settings_push();
	char *sql;

	settings_set("search_path", SYSTEM_SEARCH_PATH);
	sql = deparse_expression(node, deparse_context_for("t", relid), aliased, false);
	settings_pop(level);
	return psprintf("(%s)", sql);
}

static Expression *
finish(const Reader *reader, Node *node)
{
	Oid relid = reader->scope->relid;
	Expression *expression = palloc0(sizeof(Expression));
	Survey survey = {reader->scope, expression, 0, reader->text};
	bool stable;

	assign_expr_collations(reader->state, node);
	expression->fingerprint = fingerprint_of(node, relid, reader->text);
	stable = !contain_mutable_functions(node);
	node = replace_as_of(node, unconstify(Scope *, reader->scope));
	(void) survey_node(node, &survey);
	expression->immutable = stable && !expression->reads_clock && !expression->reads_other_rows;
	expression->node = node;
	expression->type = exprType(node);
	expression->collation = exprCollation(node);
	if (IsA(node, Var) && !expression->whole_row)
		expression->column = linitial(expression->columns);

	expression->sql = expression_deparse(node, relid, true);
	return expression;
}

/* Let "old_name.column" go on meaning the table's column after the table is renamed. */
static Node *
resolve_old_name(ParseState *state, ColumnRef *reference, Node *resolved)
{
	const Reader *reader = state->p_ref_hook_state;
	int length = list_length(reference->fields);
	char *name = RelationGetRelationName(reader->table);
	ColumnRef *renamed;
	const char *qualifier;

	if (resolved != NULL || length < 2 || reader->scope->old_name == NULL)
		return NULL;
	qualifier = strVal(list_nth(reference->fields, length - 2));
	if (strcmp(qualifier, reader->scope->old_name) != 0 ||
		(length == 2 && strcmp(qualifier, name) == 0))
		return NULL;
	if (reader->outdated != NULL)
		*reader->outdated = list_append_unique_ptr(*reader->outdated, reference);
	renamed = makeNode(ColumnRef);
	renamed->fields = list_make2(makeString(name), llast(reference->fields));
	renamed->location = reference->location;
	return transformExpr(state, (Node *) renamed, state->p_expr_kind);
}

static void
check_length(const char *option, const char *text)
{
	if (strlen(text) > MAX_EXPRESSION_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is longer than the limit of 64 kB", option),
				errhint("Move part of it into a table or a function."));
	if (string_trim(text)[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("%s is empty", option),
				errhint("Leave it out.  To clear an option of a policy, name it in reset."));
}

/* Does the SELECT have nothing but its list of values? */
static bool
is_bare_select(const SelectStmt *select)
{
	return select->distinctClause == NIL && select->fromClause == NIL &&
		   select->whereClause == NULL && select->groupClause == NIL &&
		   select->havingClause == NULL && select->windowClause == NIL &&
		   select->sortClause == NIL && select->limitOffset == NULL && select->limitCount == NULL &&
		   select->lockingClause == NIL;
}

static Node *
analyze_one(const Reader *reader)
{
	RawStmt *parsed = linitial(raw_parser(reader->text, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, parsed->stmt);

	if (!is_bare_select(select) || list_length(select->targetList) != 1 ||
		linitial_node(ResTarget, select->targetList)->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("it must be exactly one expression"),
				errhint("Leave out WHERE, and put a subquery in brackets."));
	return transformExpr(reader->state, linitial_node(ResTarget, select->targetList)->val,
						 EXPR_KIND_WHERE);
}

static void *
read_value(const Reader *reader)
{
	Node *node = analyze_one(reader);

	if (exprType(node) == UNKNOWNOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("it is a constant"),
				errhint("Write a column's name without single quotes."));
	return finish(reader, node);
}

static void *
read_condition(const Reader *reader)
{
	return finish(reader,
				  coerce_to_boolean(reader->state, analyze_one(reader), reader->scope->option));
}

/* The value that a SET item assigns; for "(a, b) = (1, 2)", its own part. */
static Node *
assigned_value(const ResTarget *target)
{
	const MultiAssignRef *multiple = (MultiAssignRef *) target->val;

	if (target->indirection != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("it assigns to a part of column \"%s\"", target->name),
				errhint("Assign the whole column, as in \"data = jsonb_set(data, ...)\"."));
	if (!IsA(multiple, MultiAssignRef))
		return target->val;
	if (!IsA(multiple->source, RowExpr) ||
		list_length(((RowExpr *) multiple->source)->args) != multiple->ncolumns)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("each column needs a value of its own"),
				errhint("Write \"a = ..., b = ...\"."));
	return list_nth(((RowExpr *) multiple->source)->args, multiple->colno - 1);
}

static Assignment *
read_assignment(const Reader *reader, const ResTarget *target)
{
	Assignment *assignment = palloc(sizeof(Assignment));
	Column *column =
		column_require(reader->scope->relid, quote_identifier(target->name), "the SET list");
	Node *value = assigned_value(target);
	Node *cast;

	if (column->generated)
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("column \"%s\" is a generated column", column->name));
	if (IsA(value, SetToDefault))
		value = build_column_default(reader->table, column->number);
	else
		value = transformExpr(reader->state, value, EXPR_KIND_UPDATE_SOURCE);
	if (value == NULL)
		value = (Node *) makeNullConst(column->type, -1, column->collation);

	/*
	 * Cast to the type without its length.  An explicit cast would silently cut a long value, where
	 * the UPDATE raises an error.
	 */
	cast = coerce_to_target_type(reader->state, value, exprType(value), getBaseType(column->type),
								 -1, COERCION_ASSIGNMENT, COERCE_EXPLICIT_CAST, -1);
	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s but expression is of type %s", column->name,
					   format_type_be(column->type), format_type_be(exprType(value))),
				errhint("Cast the expression."));
	assignment->column = column;
	assignment->value = finish(reader, cast);
	/*
	 * An expression such as 'user' || id proves immutable only once its operator is inlined, as the
	 * server does for an index.  Skip that if it could run a user's function.
	 */
	if (!assignment->value->users_code && !assignment->value->reads_other_rows &&
		!assignment->value->reads_clock && contain_mutable_functions(cast))
		assignment->value->immutable =
			!contain_mutable_functions(eval_const_expressions(NULL, cast));
	return assignment;
}

static void *
read_assignments(const Reader *reader)
{
	List *parsed = raw_parser(reader->text, RAW_PARSE_DEFAULT);
	UpdateStmt *update = castNode(UpdateStmt, linitial_node(RawStmt, parsed)->stmt);
	List *assignments = NIL;
	List *columns = NIL;
	ListCell *cell;

	if (list_length(parsed) != 1 || !equal(update, &(UpdateStmt){.type = T_UpdateStmt,
																 .relation = update->relation,
																 .targetList = update->targetList}))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("it must be exactly one SET list"),
				errhint("Write \"a = ..., b = ...\", and put conditions in only_where."));
	foreach(cell, update->targetList)
	{
		Assignment *assignment = read_assignment(reader, lfirst(cell));

		if (columns_position(columns, assignment->column->name) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("it assigns column \"%s\" twice", assignment->column->name));
		columns = lappend(columns, assignment->column);
		assignments = lappend(assignments, assignment);
	}
	return assignments;
}

/* Run "read" with the table in scope, naming the option in any error. */
static void *
read_in_scope(const Scope *scope, const char *text, void *(*read)(const Reader *), List **outdated)
{
	MemoryContext context = CurrentMemoryContext;
	Reader reader = {scope, text, make_parsestate(NULL),
					 relation_open(scope->relid, AccessShareLock), outdated};
	void *volatile result = NULL;

	reader.state->p_sourcetext = text;
	reader.state->p_post_columnref_hook = resolve_old_name;
	reader.state->p_ref_hook_state = &reader;
	addNSItemToQuery(reader.state,
					 addRangeTableEntryForRelation(reader.state, reader.table, AccessShareLock,
												   NULL, true, true),
					 false, true, true);
	PG_TRY();
	{
		result = read(&reader);
	}
	PG_CATCH();
	{
		error_rethrow_within(
			context, psprintf("invalid %s", scope->option),
			geterrcode() == ERRCODE_UNDEFINED_TABLE || geterrcode() == ERRCODE_UNDEFINED_SCHEMA
				? "Name a table that exists, with its schema unless that is on the search path."
			: geterrcode() == ERRCODE_UNDEFINED_COLUMN
				? psprintf("The table's columns are: %s.",
						   columns_spelling(columns_of(scope->relid)))
			: read == read_assignments
				? "Write what follows SET in an UPDATE of the table."
				: "Write one expression, as in the WHERE clause of a query on the table.");
	}
	PG_END_TRY();
	relation_close(reader.table, NoLock);
	free_parsestate(reader.state);
	return result;
}

Expression *
expression_of_column(Column *column, Oid relid)
{
	Expression *expression = palloc0(sizeof(Expression));

	expression->sql = column_sql("t", column);
	expression->type = column->type;
	expression->collation = column->collation;
	expression->column = column;
	expression->columns = list_make1(column);
	expression->immutable = true;
	expression->fingerprint = fingerprint_of_column(column, relid);
	return expression;
}

static void
try_reading(void *arg)
{
	const Trial *trial = arg;

	(void) read_in_scope(trial->scope, trial->text, read_value, NULL);
}

/*
 * The column that the text names, or NULL.  A column that only resembles the text counts only if
 * the text is not a valid expression.
 */
static Column *
named_column(const Scope *scope, const char *text)
{
	Column *column = column_find(scope->relid, text);
	List *resembling = column == NULL ? columns_resembling(scope->relid, text) : NIL;

	if (resembling == NIL || attempt_unless_locked(try_reading, &(Trial){scope, text}) == NULL)
		return column;
	return column_choose(resembling, text, scope->option);
}

/* A column, by any of its spellings, or an expression of any type. */
Expression *
expression_value(const Scope *scope, const char *text)
{
	Column *column;

	check_length(scope->option, text);
	column = named_column(scope, text);
	if (column != NULL)
		return expression_of_column(column, scope->relid);
	return read_in_scope(scope, text, read_value, NULL);
}

Expression *
expression_condition(const Scope *scope, const char *text)
{
	Column *column;

	check_length(scope->option, text);
	column = named_column(scope, text);
	if (column != NULL && column->type == BOOLOID)
		return expression_of_column(column, scope->relid);
	return read_in_scope(scope, text, read_condition, NULL);
}

/* Read the SET list of an UPDATE, and return a list of Assignment. */
List *
expression_assignments(const Scope *scope, const char *text)
{
	check_length(scope->option, text);
	return read_in_scope(scope, psprintf(SET_PREFIX "%s", text), read_assignments, NULL);
}

static int
compare_references(const ListCell *left, const ListCell *right)
{
	return lfirst_node(ColumnRef, right)->location - lfirst_node(ColumnRef, left)->location;
}

/* The length of what stands before the column's name, with its last dot. */
static int
qualifier_length(const char *text, int dots)
{
	bool quoted = false;
	int length = 0;

	for (; dots > 0 && text[length] != '\0'; length++)
	{
		quoted ^= text[length] == '"';
		dots -= text[length] == '.' && !quoted;
	}
	return length;
}

/* The text, with the table's present name wherever it names a column by the old one. */
char *
expression_respell(const Scope *scope, const char *text, bool is_set_list)
{
	const char *prefix = is_set_list ? SET_PREFIX : "";
	char *source = psprintf("%s%s", prefix, text);
	List *outdated = NIL;
	ListCell *cell;

	(void) read_in_scope(scope, source, is_set_list ? read_assignments : read_value, &outdated);
	list_sort(outdated, compare_references);
	foreach(cell, outdated)
	{
		const ColumnRef *reference = lfirst(cell);
		const char *old = source + reference->location;

		source = psprintf("%s%s.%s", pnstrdup(source, reference->location),
						  quote_identifier(get_rel_name(scope->relid)),
						  old + qualifier_length(old, list_length(reference->fields) - 1));
	}
	return source + strlen(prefix);
}

/* Make sure that "text" is one query that changes nothing, and return it analysed. */
Query *
expression_check_query(const char *option, const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	Query *volatile query = NULL;

	check_length(option, text);
	PG_TRY();
	{
		List *parsed = raw_parser(text, RAW_PARSE_DEFAULT);

		if (list_length(parsed) == 1 && IsA(linitial_node(RawStmt, parsed)->stmt, SelectStmt))
			query = parse_analyze_fixedparams(linitial(parsed), text, NULL, 0, NULL);
		if (query == NULL || query->commandType != CMD_SELECT || query->hasModifyingCTE ||
			query->rowMarks != NIL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("it must be exactly one query that changes nothing"));
	}
	PG_CATCH();
	{
		error_rethrow_within(context, psprintf("invalid %s", option), "Write one SELECT.");
	}
	PG_END_TRY();
	return query;
}

static Query *
analyze_statement(const Scope *scope, const char *text, const char *rows)
{
	List *parsed = raw_parser(text, RAW_PARSE_DEFAULT);
	QueryEnvironment *environment = create_queryEnv();
	EphemeralNamedRelationData relation = {
		.md = {.name = pstrdup(rows), .reliddesc = scope->relid, .enrtype = ENR_NAMED_TUPLESTORE}};
	Query *query = NULL;

	register_ENR(environment, &relation);
	relation_lock(scope->relid, AccessShareLock);
	if (list_length(parsed) == 1)
		query = parse_analyze_fixedparams(linitial(parsed), text, NULL, 0, environment);
	if (query == NULL || query->commandType == CMD_UTILITY)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("it must be exactly one SELECT, INSERT, UPDATE, DELETE or MERGE"),
				errhint("To do more, join statements by WITH, or call a function from a SELECT."));
	return query;
}

/*
 * Analyse one statement, which may read rows of the table under the name "rows".  The result's node
 * is a Query.
 */
Expression *
expression_statement(const Scope *scope, const char *text, const char *rows)
{
	MemoryContext context = CurrentMemoryContext;
	Expression *expression = palloc0(sizeof(Expression));

	check_length(scope->option, text);
	PG_TRY();
	{
		expression->node = (Node *) analyze_statement(scope, text, rows);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, psprintf("invalid %s", scope->option),
							 psprintf("Write one statement that reads the table \"%s\".", rows));
	}
	PG_END_TRY();
	expression->fingerprint = fingerprint_of(expression->node, scope->relid, text);
	(void) survey_node(expression->node, &(Survey){scope, expression, 0, text});
	return expression;
}

/* Does the expression read no column of its table but these?  True if it is NULL. */
bool
expression_reads_only(const Expression *expression, const List *columns)
{
	ListCell *cell;

	if (expression == NULL)
		return true;
	foreach(cell, expression->columns)
	{
		if (columns_position(columns, ((Column *) lfirst(cell))->name) < 0)
			return false;
	}
	return !expression->whole_row;
}

bool
expression_reads(const Expression *expression, const Column *column)
{
	return expression != NULL &&
		   (expression->whole_row || columns_position(expression->columns, column->name) >= 0);
}

/* Might it raise an error on some rows?  Accepts NULL. */
bool
expression_may_fail(const Expression *expression)
{
	Node *node = expression != NULL ? expression->node : NULL;

	if (node != NULL && IsA(node, CoalesceExpr))
		node = (Node *) ((CoalesceExpr *) node)->args;
	return contain_leaked_vars(node);
}
