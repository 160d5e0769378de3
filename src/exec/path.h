/*
 * Picking the path by which a pass reaches its rows.
 */
#ifndef RETENTION_PATH_H
#define RETENTION_PATH_H

#include "exec/work.h"

extern const char *path_sweep_obstacle(const Work *work);
extern ExecPath path_choose(Work *work, const Leaves *leaves);

#endif
