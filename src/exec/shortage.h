/*
 * A pass that has run out of temporary space.
 */
#ifndef RETENTION_SHORTAGE_H
#define RETENTION_SHORTAGE_H

#include "exec/work.h"

typedef struct Shortage Shortage;

extern bool shortage_is_cause(const ErrorData *error);
extern Shortage *shortage_note(Work *work, Shortage *shortage, const ErrorData *error);
extern bool shortage_choose_slice(Work *work, Shortage *shortage);
extern const Rule *shortage_rule(const Work *work, const Shortage *shortage);
extern void shortage_recall_skips(Work *work, const Shortage *shortage);
extern bool shortage_next_slice(Work *work, Shortage *shortage);

#endif
