/*
 * Making deferred constraints and triggers fire within a batch.
 */
#ifndef RETENTION_CONSTRAINTS_H
#define RETENTION_CONSTRAINTS_H

#include "pass/step.h"

extern List *constraints_hasten(const List *relids);
extern void constraints_defer(List *names);
extern void constraints_make_immediate(Pass *pass);
extern void constraints_restore(Pass *pass);

#endif
