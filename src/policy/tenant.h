/*
 * Reading a template's names in a tenant's schema.
 */
#ifndef RETENTION_TENANT_H
#define RETENTION_TENANT_H

#include "metadata/policy.h"
#include "metadata/related.h"
#include "plan/rule.h"

typedef struct Tenant
{
	const Policy *template;
	const char *home;	/* the template's schema */
	const char *like;	/* the schemas of all tenants, for LIKE */
	const char *schema; /* this one's */
} Tenant;

extern bool tenant_is_templates(const Tenant *tenant, Oid relid);
extern Oid tenant_namesake(const Tenant *tenant, Oid relid);

/* Each raises an error that says why the tenant does not fit. */
extern Oid tenant_table(const Tenant *tenant, Oid relid);
extern char *tenant_policy_name(const Tenant *tenant, Oid relid);
extern void tenant_copy_options(const Tenant *tenant, Policy *copy);
extern List *tenant_related(const Tenant *tenant);

/* tenant_check.c */
extern void tenant_check_names(const Tenant *tenant, const Rule *rule);

#endif
