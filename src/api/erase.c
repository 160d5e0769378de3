/*
 * retention_erase: removing one person on request, with a receipt.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "api/apply.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "erase/erase.h"
#include "plan/label.h"

PG_FUNCTION_INFO_V1(retention_erase);

static int
compare_lines(const ListCell *left, const ListCell *right)
{
	const ReceiptLine *a = lfirst(left);
	const ReceiptLine *b = lfirst(right);

	if (a->relid != b->relid)
		return strcmp(sql_relation(a->relid), sql_relation(b->relid));
	return (int) a->fate - (int) b->fate;
}

static int
compare_causes(const ListCell *left, const ListCell *right)
{
	bool left_last = strcmp(lfirst(left), "and more") == 0;
	bool right_last = strcmp(lfirst(right), "and more") == 0;

	return left_last != right_last ? left_last - right_last : strcmp(lfirst(left), lfirst(right));
}

static void
put_line(FunctionCallInfo fcinfo, ReceiptLine *line)
{
	List *parts = line->causes;

	list_sort(parts, compare_causes);
	if (line->stored > 0)
		parts = lappend(parts,
						psprintf("%s in the undo store", count_text(line->stored, "row", "rows")));
	srf_put(fcinfo,
			(Datum[]){CStringGetTextDatum(sql_relation(line->relid)),
					  CStringGetTextDatum(fate_names[line->fate]), Int64GetDatum(line->rows),
					  CStringGetTextDatum(parts != NIL ? strings_join(parts, "; ") : "")},
			(bool[]){false, false, false, parts == NIL});
}

Datum
retention_erase(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require(argument_required_text(fcinfo, 0, "policy"));
	EraseRequest request = {.request = argument_required_text(fcinfo, 2, "request"),
							.when_kept = argument_text(fcinfo, 3),
							.dry_run = argument_flag(fcinfo, 4, "dry_run")};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "retention erase", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	List *receipt;
	ListCell *cell;

	argument_require(fcinfo, 1, "key");
	request.key = PG_GETARG_JSONB_P(1);
	if (string_trim(request.request)[0] == '\0')
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("request is empty"),
			errhint("Give what the audit should call this erasure, such as a ticket's number."));
	if (label_check(policy))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("policy \"%s\" only labels %s, whose rows it cannot erase", policy->name,
					   sql_relation(policy->relid)),
				errhint("Erase them through a policy on the table that holds them."));
	if (!request.dry_run)
		require_real_pass(&(PassRequest) PASS_REQUEST_DEFAULTS);
	srf_begin(fcinfo);
	caller = MemoryContextSwitchTo(context);
	receipt = pass_erase(policy, &request);
	list_sort(receipt, compare_lines);
	foreach(cell, receipt)
		put_line(fcinfo, lfirst(cell));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return (Datum) 0;
}
