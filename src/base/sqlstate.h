/*
 * Naming an error without quoting it.
 */
#ifndef RETENTION_SQLSTATE_H
#define RETENTION_SQLSTATE_H

extern char *sqlstate_text(int sqlerrcode);

#endif
