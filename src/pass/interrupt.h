/*
 * Interrupting a policy's passes in mid-statement.
 */
#ifndef RETENTION_INTERRUPT_H
#define RETENTION_INTERRUPT_H

extern void interrupt_enlist(const char *policy);
extern void interrupt_delist(const char *policy);
extern void interrupt_at_commit(const char *policy);

#endif
