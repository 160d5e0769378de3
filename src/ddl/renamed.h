/*
 * Noting the names that policies' tables give up.
 */
#ifndef RETENTION_RENAMED_H
#define RETENTION_RENAMED_H

extern void renamed_table(Oid relid, const char *old_schema, const char *old_name);
extern void renamed_schema(Oid schema, const char *old_schema);

#endif
