/*
 * Arguments and results of SQL-callable functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "base/sqltext.h"
#include "base/srf.h"

/* The names of the function's input arguments, which are kept in fn_extra. */
static char **
argument_names(FmgrInfo *function)
{
	if (function->fn_extra == NULL)
	{
		HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function->fn_oid));
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);
		char **names;
		char *modes;
		Oid *types;

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for function %u", function->fn_oid);
		(void) get_func_arg_info(tuple, &types, &names, &modes);
		Assert(modes == NULL);
		function->fn_extra = names;
		MemoryContextSwitchTo(caller);
		ReleaseSysCache(tuple);
	}
	return function->fn_extra;
}

/* Where the argument of this name stands.  The function must have it, and only IN arguments. */
int
argument_position(FunctionCallInfo fcinfo, const char *name)
{
	char **names = argument_names(fcinfo->flinfo);

	for (int position = 0; names != NULL && position < PG_NARGS(); position++)
	{
		if (strcmp(names[position], name) == 0)
			return position;
	}
	elog(ERROR, "function %s has no argument \"%s\"", get_func_name(fcinfo->flinfo->fn_oid), name);
}

void
argument_require(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name));
}

char *
argument_text(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(position));
}

/* The text without its surrounding blanks, or NULL. */
char *
argument_trimmed_text(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : string_trim(argument_text(fcinfo, position));
}

char *
argument_required_text(FunctionCallInfo fcinfo, int position, const char *name)
{
	argument_require(fcinfo, position, name);
	return text_to_cstring(PG_GETARG_TEXT_PP(position));
}

bool
argument_flag(FunctionCallInfo fcinfo, int position, const char *name)
{
	argument_require(fcinfo, position, name);
	return PG_GETARG_BOOL(position);
}

/* Split an array argument into "items" and "nulls", and return their number. */
int
argument_array(FunctionCallInfo fcinfo, int position, const char *name, Datum **items, bool **nulls)
{
	ArrayType *array;
	int16 length;
	bool by_value;
	char align;
	int count;

	argument_require(fcinfo, position, name);
	array = PG_GETARG_ARRAYTYPE_P(position);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, items, nulls, &count);
	return count;
}

/* Was the procedure called where it can end transactions? */
bool
call_may_commit(FunctionCallInfo fcinfo)
{
	return fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
		   !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
}

static TupleDesc
result_desc(FunctionCallInfo fcinfo)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return desc;
}

/* What a function with OUT parameters returns. */
Datum
result_record(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(result_desc(fcinfo)), values, nulls));
}

/* Prepare to return a set of rows.  The function then calls srf_put() and returns (Datum) 0. */
void
srf_begin(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (result == NULL || !IsA(result, ReturnSetInfo) ||
		(result->allowedModes & SFRM_Materialize) == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	result->returnMode = SFRM_Materialize;
	result->setDesc = CreateTupleDescCopy(result_desc(fcinfo));
	result->setResult = tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0,
											  false, work_mem);
	MemoryContextSwitchTo(caller);
}

void
srf_put(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}
