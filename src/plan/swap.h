/*
 * Noticing that another table has taken the name of one that a policy uses.
 */
#ifndef RETENTION_SWAP_H
#define RETENTION_SWAP_H

#include "metadata/policy.h"

/* How a fingerprint's entries for names start: "#oid=name" follows. */
#define OWN_NAME_LABEL "name of the policy"
#define OTHER_NAME_LABEL "name of table"

extern List *swap_names(const Policy *policy, const List *known);
extern List *swap_names_after_rename(const Policy *policy, Oid relid, const char *old_name);
extern Oid swap_successor(const Policy *policy, Oid relid);
extern char *swap_problem(const Policy *policy);

#endif
