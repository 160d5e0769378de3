/*
 * Noticing that another table has taken the name of one that a policy uses.
 */
#ifndef RETENTION_SWAP_H
#define RETENTION_SWAP_H

#include "metadata/policy.h"

/* How the entry for the policy's own table starts in its fingerprint: "#oid=name" follows. */
#define OWN_NAME_LABEL "name of the policy"

extern List *swap_names(const Policy *policy, const List *known);
extern Oid swap_successor(const Policy *policy, Oid relid);
extern char *swap_problem(const Policy *policy);

#endif
