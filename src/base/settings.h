/*
 * The settings that passes read.  retention.c defines them.
 */
#ifndef RETENTION_SETTINGS_H
#define RETENTION_SETTINGS_H

extern bool setting_allow_future_as_of;
extern int setting_lock_timeout; /* milliseconds */

#endif
