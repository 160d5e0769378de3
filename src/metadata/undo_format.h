/*
 * How the undo store spells rows.  docs/undo.md describes the format.
 */
#ifndef RETENTION_UNDO_FORMAT_H
#define RETENTION_UNDO_FORMAT_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "base/column.h"

#define UNDO_FORMAT 1

/* Writes the values of one column. */
typedef struct ValueWriter
{
	const char *form;
	int16 length;
	bool by_value;
	bool raw; /* its bytes are copied; otherwise it is printed */
	FmgrInfo output;
} ValueWriter;

/* Reads them into a column, which may have another type by now. */
typedef struct ValueReader
{
	Oid form; /* the type that they are spelt in */
	int encoding;
	Oid type;
	List *fields; /* as stored, if the type has others by now */
	int32 typmod;
	bool is_domain;
	bool receives; /* "input" takes the binary form */
	FmgrInfo input;
	Oid parameter;
	StringInfoData buffer;
} ValueReader;

/* A value as it is stored. */
typedef struct StoredValue
{
	const char *bytes; /* NULL for NULL */
	int length;
} StoredValue;

extern void format_fix_settings(void);
extern void format_report_damage(void) __attribute__((noreturn));
extern Oid format_type_of_form(const char *form);
extern bool format_needs_settings(Oid type);
extern void format_begin_writing(ValueWriter *writer, Oid type);
extern void format_write(ValueWriter *writer, StringInfo data, Datum value, bool isnull);
extern void format_begin_reading(ValueReader *reader, const char *form, int encoding,
								 const Column *column);
extern StoredValue format_next(StringInfo data);
extern Datum format_read(ValueReader *reader, StoredValue value);

#endif
