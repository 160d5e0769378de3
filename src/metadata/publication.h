/*
 * Keeping out of a publication FOR ALL TABLES until the extension is used.
 */
#ifndef RETENTION_PUBLICATION_H
#define RETENTION_PUBLICATION_H

extern bool publication_forbids_writes(void);
extern void publication_warn_of_first_use(const char *table);

#endif
