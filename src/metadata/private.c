/*
 * Running fixed SQL on the private tables, as the extension's owner.
 *
 * Each statement is prepared once for the life of the backend, and reads on a fresh snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/role.h"
#include "metadata/private.h"

#define MAX_PARAMETERS 64
#define USES_OF_ONE_PLAN 64

typedef struct Request
{
	const char *sql;
	int count;
	Oid types[MAX_PARAMETERS];
	NullableDatum values[MAX_PARAMETERS];
	Store *source; /* readable as "source" */
	bool to_store;

	Rows *rows;
	Store *store;
} Request;

typedef struct CachedStatement
{
	uint64 hash;
	SPIPlanPtr plan;
	uint32 uses;
} CachedStatement;

static bool reading_latest = false;

static Datum
make_array(const List *items, Oid type)
{
	ArrayBuildState *state = initArrayResult(type, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, items)
	{
		bool isnull = type == TEXTOID && lfirst(cell) == NULL;
		Datum item = isnull			  ? (Datum) 0
					 : type == OIDOID ? ObjectIdGetDatum(lfirst_oid(cell))
									  : CStringGetTextDatum(lfirst(cell));

		accumArrayResult(state, item, isnull, type, CurrentMemoryContext);
	}
	return makeArrayResult(state, CurrentMemoryContext);
}

static void
add_parameter(Request *request, Oid type, Datum value, bool isnull)
{
	if (request->count == MAX_PARAMETERS)
		elog(ERROR, "too many parameters for %s", request->sql);
	request->types[request->count] = type;
	request->values[request->count++] = (NullableDatum){value, isnull};
}

static void
read_parameters(Request *request, const char *types, va_list arguments)
{
	for (const char *letter = types; *letter != '\0'; letter++)
	{
		const void *pointer;
		int64 number;
		Oid oid;

		switch (*letter)
		{
			case 't':
				pointer = va_arg(arguments, const char *);
				add_parameter(request, TEXTOID, pointer ? CStringGetTextDatum(pointer) : (Datum) 0,
							  pointer == NULL);
				break;
			case 'i':
				add_parameter(request, INT8OID, Int64GetDatum(va_arg(arguments, int64)), false);
				break;
			case 'n':
				add_parameter(request, INT4OID, Int32GetDatum(va_arg(arguments, int)), false);
				break;
			case 'b':
				add_parameter(request, BOOLOID, BoolGetDatum(va_arg(arguments, int) != 0), false);
				break;
			case 'o':
				oid = va_arg(arguments, Oid);
				add_parameter(request, OIDOID, ObjectIdGetDatum(oid), !OidIsValid(oid));
				break;
			case 'z':
				number = va_arg(arguments, TimestampTz);
				add_parameter(request, TIMESTAMPTZOID, TimestampTzGetDatum(number),
							  number == NO_TIME);
				break;
			case 'p':
				pointer = va_arg(arguments, const Interval *);
				add_parameter(request, INTERVALOID, PointerGetDatum(pointer), pointer == NULL);
				break;
			case 'B':
				add_parameter(request, BYTEAOID, PointerGetDatum(va_arg(arguments, bytea *)),
							  false);
				break;
			case 'T':
				add_parameter(request, TEXTARRAYOID, make_array(va_arg(arguments, List *), TEXTOID),
							  false);
				break;
			case 'O':
				add_parameter(request, OIDARRAYOID, make_array(va_arg(arguments, List *), OIDOID),
							  false);
				break;
			default:
				elog(ERROR, "unknown parameter type '%c'", *letter);
		}
	}
}

static SPIPlanPtr
prepare(Request *request)
{
	SPIPlanPtr plan = SPI_prepare(request->sql, request->count, request->types);

	if (plan == NULL)
		elog(ERROR, "cannot prepare %s: %s", request->sql, SPI_result_code_string(SPI_result));
	return plan;
}

/*
 * Invalidate the generic plan, which the server would keep until its tables are analysed.  One that
 * was made for an empty table scans it whole, so a transaction that fills that table would take
 * quadratic time.
 */
static void
plan_again(SPIPlanPtr plan)
{
	CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

	if (source->gplan != NULL)
		source->gplan->is_valid = false;
}

static SPIPlanPtr
prepare_once(Request *request)
{
	static HTAB *cache = NULL;
	uint64 hash =
		hash_bytes_extended((const unsigned char *) request->sql, (int) strlen(request->sql), 0);
	CachedStatement *cached;

	if (cache == NULL)
		cache =
			hash_create("retention statements", 64,
						&(HASHCTL){.keysize = sizeof(uint64), .entrysize = sizeof(CachedStatement)},
						HASH_ELEM | HASH_BLOBS);
	cached = hash_search(cache, &hash, HASH_FIND, NULL);
	if (cached == NULL)
	{
		SPIPlanPtr plan = prepare(request);

		SPI_keepplan(plan);
		cached = hash_search(cache, &hash, HASH_ENTER, NULL);
		*cached = (CachedStatement){.hash = hash, .plan = plan};
	}
	if (++cached->uses % USES_OF_ONE_PLAN == 0)
		plan_again(cached->plan);
	return cached->plan;
}

static SPIPlanPtr
prepare_over_source(Request *request)
{
	SPI_register_relation(store_as_relation(request->source, "source"));
	return prepare(request);
}

static Rows *
copy_result(MemoryContext context)
{
	MemoryContext spi = MemoryContextSwitchTo(context);
	Rows *rows = palloc0(sizeof(Rows));

	rows->processed = SPI_processed;
	if (SPI_tuptable != NULL)
	{
		rows->desc = CreateTupleDescCopy(SPI_tuptable->tupdesc);
		rows->count = (int) SPI_tuptable->numvals;
		rows->tuples = palloc(sizeof(HeapTuple) * rows->count);
		for (int i = 0; i < rows->count; i++)
			rows->tuples[i] = rows_copy_tuple(SPI_tuptable->vals[i], rows->desc);
	}
	MemoryContextSwitchTo(spi);
	return rows;
}

static int
execute_on_latest(const Request *request, SPIPlanPtr plan)
{
	Datum values[MAX_PARAMETERS];
	char nulls[MAX_PARAMETERS];

	for (int i = 0; i < request->count; i++)
	{
		values[i] = request->values[i].value;
		nulls[i] = request->values[i].isnull ? 'n' : ' ';
	}
	return SPI_execute_snapshot(plan, values, nulls, GetLatestSnapshot(), InvalidSnapshot, false,
								true, 0);
}

/* Lift pg_dump's ban on views, which guards against users' code.  The private views run none. */
static void
allow_private_views(void)
{
	const char *restricted = GetConfigOption("restrict_nonsystem_relation_kind", true, false);

	if (restricted != NULL && restricted[0] != '\0')
		settings_set("restrict_nonsystem_relation_kind", "");
}

static void
execute(Request *request)
{
	MemoryContext caller = CurrentMemoryContext;
	SPIExecuteOptions options = {.params = makeParamList(request->count)};
	RoleSwitch role;
	SPIPlanPtr plan;
	int result;

	for (int i = 0; i < request->count; i++)
		options.params->params[i] =
			(ParamExternData){request->values[i].value, request->values[i].isnull, PARAM_FLAG_CONST,
							  request->types[i]};
	role_enter(&role, extension_owner(), NULL, NULL);
	allow_private_views();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	plan = request->source != NULL ? prepare_over_source(request) : prepare_once(request);
	if (request->to_store)
	{
		CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

		request->store = store_open(source->resultDesc);
		options.dest = store_receiver(request->store);
	}
	if (reading_latest && IsolationUsesXactSnapshot() && !request->to_store)
		result = execute_on_latest(request, plan);
	else
		result = SPI_execute_plan_extended(plan, &options);
	if (result < 0)
		elog(ERROR, "cannot run %s: %s", request->sql, SPI_result_code_string(result));
	if (!request->to_store)
		request->rows = copy_result(caller);
	SPI_finish();
	PopActiveSnapshot();
	role_leave(&role);
}

Rows *
catalog_query(const char *sql, const char *types, ...)
{
	Request request = {.sql = sql};
	va_list arguments;

	va_start(arguments, types);
	read_parameters(&request, types, arguments);
	va_end(arguments);
	execute(&request);
	return request.rows;
}

/* Like catalog_query(), for a result of any size. */
Store *
catalog_store(const char *sql, const char *types, ...)
{
	Request request = {.sql = sql, .to_store = true};
	va_list arguments;

	va_start(arguments, types);
	read_parameters(&request, types, arguments);
	va_end(arguments);
	execute(&request);
	return request.store;
}

/* Like catalog_query(), but the SQL may read "source", whose columns must have built-in types. */
Rows *
catalog_query_source(Store *source, const char *sql, const char *types, ...)
{
	Request request = {.sql = sql, .source = source};
	va_list arguments;

	va_start(arguments, types);
	read_parameters(&request, types, arguments);
	va_end(arguments);
	execute(&request);
	return request.rows;
}

Rows *
catalog_query_values(const char *sql, int count, Oid *types, NullableDatum *values)
{
	Request request = {.sql = sql};

	for (int i = 0; i < count; i++)
		add_parameter(&request, types[i], values[i].value, values[i].isnull);
	execute(&request);
	return request.rows;
}

/*
 * With "latest", statements see all that is committed, whatever the isolation level, as DDL sees
 * the system catalogs.  Returns the previous choice, which the caller restores whatever happens.
 */
bool
catalog_read_latest(bool latest)
{
	bool previous = reading_latest;

	reading_latest = latest;
	return previous;
}

/* The OID of a table or sequence in the private schema, or InvalidOid. */
Oid
private_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("_retention", false));
}
