/*
 * mask_first: mask, wait, delete, clear.  This is all that a pass knows of overlaps.
 */
#ifndef RETENTION_MASKING_H
#define RETENTION_MASKING_H

#include "exec/work.h"

typedef struct Masking Masking;

extern Masking *masking_open(Work *work, const Policy *policy, RuleTerms *terms,
							 MemoryContext step_context);
extern bool masking_is_on(const Masking *masking);
extern bool masking_is_pending(const Masking *masking);
extern bool masking_survey(Masking *masking);

/* These commit, between two steps.  They return the error that fails the pass, or NULL. */
extern ErrorData *masking_place(Masking *masking);
extern ErrorData *masking_settle(Masking *masking, ErrorData *error);

#endif
