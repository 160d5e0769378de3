/*
 * Telling the undo store of renamed tables and labels.
 */
#ifndef RETENTION_FOLLOW_UNDO_H
#define RETENTION_FOLLOW_UNDO_H

#include "nodes/nodes.h"

extern void undo_follow_alter(Node *statement);

#endif
