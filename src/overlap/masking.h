/*
 * mask_first: mask, wait, delete, clear.
 */
#ifndef RETENTION_MASKING_H
#define RETENTION_MASKING_H

#include "pass/step.h"

extern void masking_open(Pass *pass);
extern bool masking_is_pending(const Pass *pass);
extern bool masking_survey(Pass *pass);

/* These commit, between two steps.  They return the error that fails the pass, or NULL. */
extern ErrorData *masking_place(Pass *pass);
extern ErrorData *masking_settle(Pass *pass, ErrorData *error);

#endif
