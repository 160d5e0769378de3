/*
 * Making sure that another server keeps moved rows as they are.
 */
#ifndef RETENTION_REMOTE_TARGET_H
#define RETENTION_REMOTE_TARGET_H

#include "plan/rule.h"

extern void remote_check_targets(const Rule *rule);

#endif
