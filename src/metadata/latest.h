/*
 * Reading the private tables as DDL reads the system catalogs.
 */
#ifndef RETENTION_LATEST_H
#define RETENTION_LATEST_H

extern void on_latest(void (*body)(void *arg), void *arg);

#endif
