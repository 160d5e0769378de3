/*
 * The keys of datasets and partitions, in all the tables that store them.
 */
#ifndef RETENTION_STORED_KEYS_H
#define RETENTION_STORED_KEYS_H

#include "base/store.h"
#include "metadata/run.h"

/* The columns of keys_store(). */
enum
{
	KEY_KIND,
	KEY_ID,
	KEY_DATASET,
	KEY_PARTITION
};

typedef enum KeyKind
{
	KEY_OF_RUN,
	KEY_OF_OVERRIDE,
	KEY_OF_INGEST
} KeyKind;

extern Store *keys_store(const char *policy);
extern bool key_replace(KeyKind kind, int64 id, const RunKey *key);
extern void key_delete(KeyKind kind, int64 id);

#endif
