/*
 * Moving a policy to the table that has taken its table's name.
 */
#ifndef RETENTION_SWAP_MOVE_H
#define RETENTION_SWAP_MOVE_H

#include "metadata/policy.h"

extern void swap_move_policy(Policy *policy, Oid relid);
extern void swap_move_stored(const Policy *policy, Oid related);
extern void swap_keep_policies(const List *dropped);

#endif
