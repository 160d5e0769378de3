/*
 * Reading the names of tables and roles from a dump.
 */
#ifndef RETENTION_REFERENCES_H
#define RETENTION_REFERENCES_H

extern void references_adopt(Oid relid);

#endif
