/*
 * The table of actions.
 */
#include "postgres.h"

#include "action/action.h"

static const Action *const actions[] = {&purge_action, &archive_action, &move_action, &drop_action};

const Action *
action_by_name(const char *name)
{
	for (size_t i = 0; i < lengthof(actions); i++)
	{
		if (strcmp(actions[i]->name, name) == 0)
			return actions[i];
	}
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("a stored policy has the unknown action \"%s\"", name));
}

/* The action that a row or partition policy's options ask for. */
const Action *
action_of_options(const struct Policy *policy)
{
	for (size_t i = 0; i < lengthof(actions); i++)
	{
		if (actions[i]->is_chosen != NULL && actions[i]->is_chosen(policy))
			return actions[i];
	}
	return &purge_action;
}
