/*
 * The triggers by which the worker hears of writes, for the option after_write.
 */
#ifndef RETENTION_WRITE_TRIGGERS_H
#define RETENTION_WRITE_TRIGGERS_H

extern bool write_triggers_in_use(void);
extern bool write_triggers_exist(Oid relid);
extern Oid write_triggers_find_lost(Oid relid);
extern void write_triggers_add(Oid relid);
extern void write_triggers_remove(Oid relid);

#endif
