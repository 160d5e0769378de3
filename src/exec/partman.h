/*
 * Keeping pg_partman's configuration in step with the tables that a pass removes.
 */
#ifndef RETENTION_PARTMAN_H
#define RETENTION_PARTMAN_H

extern void partman_forget(Oid relid);

#endif
