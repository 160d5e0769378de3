/*
 * Changes that let much more go.  They are made with a warning, and the policy then waits.
 */
#ifndef RETENTION_GRACE_H
#define RETENTION_GRACE_H

#include "metadata/override.h"
#include "metadata/policy.h"

/* Call these once the change is stored.  A NULL override is the policy's own values. */
extern void grace_after_change(const Policy *before, const Policy *after);
extern void grace_after_override(const Policy *policy, const Override *before,
								 const Override *after);
extern void grace_after_schema_ttl(const char *schema, const Interval *before,
								   const Interval *after);
extern void grace_inherit_from_schema(const Policy *policy);

#endif
