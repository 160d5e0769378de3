/*
 * Pruning the extension's own history.
 */
#ifndef RETENTION_PRUNE_H
#define RETENTION_PRUNE_H

extern bool prune_history(void);

#endif
