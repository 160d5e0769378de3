/*
 * Refusing the DDL that would get round an enforced hold.
 */
#ifndef RETENTION_ENFORCED_HOLDS_H
#define RETENTION_ENFORCED_HOLDS_H

extern void enforce_install(void);

#endif
