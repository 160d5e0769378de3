/*
 * Erasing one person: the rows that match a key, and all that belongs to them.
 */
#ifndef RETENTION_ERASE_H
#define RETENTION_ERASE_H

#include "utils/jsonb.h"

#include "metadata/policy.h"

typedef struct EraseRequest
{
	Jsonb *key;
	const char *request;   /* what the audit calls it */
	const char *when_kept; /* or NULL */
	bool dry_run;
} EraseRequest;

typedef enum Fate
{
	FATE_ERASE,
	FATE_ANONYMISE,
	FATE_KEEP
} Fate;

typedef struct ReceiptLine
{
	Oid relid;
	Fate fate;
	int64 rows;
	int64 stored; /* how many of them are, or were, in the undo store */
	List *causes; /* why they stay, as text */
} ReceiptLine;

extern const char *const fate_names[];

extern List *pass_erase(const Policy *policy, const EraseRequest *request);

#endif
