/*
 * Doing a foreign key's work for a whole set of deleted parents at once.
 */
#ifndef RETENTION_KEY_SETS_H
#define RETENTION_KEY_SETS_H

#include "base/statement.h"
#include "plan/rule.h"

/* What is done for a key.  A bit mask, since SET DEFAULT is checked afterwards. */
typedef enum KeyStep
{
	KEY_BY_SERVER = 0,
	KEY_DELETES = 0x01,
	KEY_SETS = 0x02,
	KEY_CHECKS = 0x04
} KeyStep;

extern int key_sets_step(const Rule *rule, const Link *key);
extern bool key_sets_read(const Graph *graph, const Table *parent);
extern void key_sets_disable_triggers(EState *executor, void *graph);
extern int64 key_sets_run(const Link *key, Statement *statement, const char *sql, Store **result);
extern int64 key_sets_delete(const Link *key, Statement *statement, Store *parents,
							 const char *returning, Store **removed);
extern void key_sets_update(const Link *key, Store *parents);
extern void key_sets_check(const Link *key, Store *parents);

#endif
