/*
 * Whether storing a column's values in another column can change them without an error.
 */
#ifndef RETENTION_MOVE_CASTS_H
#define RETENTION_MOVE_CASTS_H

#include "base/column.h"

extern bool move_cast_loses(Oid from, int32 from_typmod, Oid to, int32 to_typmod);
extern bool move_loses_offset(const Column *from, const Column *to);
extern char *move_changes_value_sql(const Column *from, const Column *to);
extern bool move_may_change(const Column *from, const Column *to);

#endif
