/*
 * How the undo store spells rows.  This is stored data: a change needs a new UNDO_FORMAT.
 *
 * A few built-in types are kept in the binary form of the wire protocol, which is quick and does
 * not change between versions.  All others are kept as text, since their binary forms may hold
 * OIDs.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/undo_fields.h"
#include "metadata/undo_format.h"

static const struct
{
	const char *name;
	Oid type;
} forms[] = {
	{"text", TEXTOID},	   {"bool", BOOLOID},			{"int2", INT2OID},
	{"int4", INT4OID},	   {"int8", INT8OID},			{"float4", FLOAT4OID},
	{"float8", FLOAT8OID}, {"date", DATEOID},			{"time", TIMEOID},
	{"money", MONEYOID},   {"timestamp", TIMESTAMPOID}, {"timestamptz", TIMESTAMPTZOID},
	{"uuid", UUIDOID},	   {"bytea", BYTEAOID},
};

/* Fix the settings that a value's text depends on, beyond those that role_enter() fixes. */
void
format_fix_settings(void)
{
	settings_set("lc_monetary", "C");
	settings_set("xmloption", "content");
}

void
format_report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the undo store is damaged"),
			errhint("Empty it with retention_forget()."));
}

Oid
format_type_of_form(const char *form)
{
	char *name = pnstrdup(form, strcspn(form, "("));

	for (size_t i = 0; i < lengthof(forms); i++)
	{
		if (strcmp(forms[i].name, name) == 0)
			return forms[i].type;
	}
	format_report_damage();
}

/* The form in which this base type is stored as its bytes, or NULL if it is printed. */
static const char *
raw_form(Oid base)
{
	for (size_t i = 0; i < lengthof(forms); i++)
	{
		if (forms[i].type == base)
			return forms[i].name;
	}
	return base == VARCHAROID || base == BPCHAROID ? "text" : NULL;
}

/*
 * Must values of this type be written in UTC, under the system's search_path and after
 * format_fix_settings()?  For the other types, any role_enter() will do.
 */
bool
format_needs_settings(Oid type)
{
	Oid base = getBaseType(type);
	Oid output;

	getTypeOutputInfo(base, &output, &(bool){false});
	return raw_form(base) == NULL && func_volatile(output) != PROVOLATILE_IMMUTABLE;
}

void
format_begin_writing(ValueWriter *writer, Oid type)
{
	Oid base = getBaseType(type);
	Oid output;

	fields_lock(base);
	writer->raw = raw_form(base) != NULL;
	writer->form = writer->raw ? raw_form(base) : psprintf("text%s", fields_describe(base));
	get_typlenbyval(base, &writer->length, &writer->by_value);
	getTypeOutputInfo(base, &output, &(bool){false});
	fmgr_info(output, &writer->output);
}

/* Append the length plus one, seven bits to a byte and the lowest first; then the bytes. */
static inline void
append_value(StringInfo data, const void *bytes, int length)
{
	uint32 head = (uint32) length + 1;

	if (data->maxlen - data->len <= length + 5)
		enlargeStringInfo(data, length + 5);
	for (; head >= 0x80; head >>= 7)
		data->data[data->len++] = (char) (head | 0x80);
	data->data[data->len++] = (char) head;
	memcpy(data->data + data->len, bytes, length);
	data->len += length;
}

/* Append one value.  Allocates in the current memory context, and frees nothing. */
void
format_write(ValueWriter *writer, StringInfo data, Datum value, bool isnull)
{
	if (isnull)
		appendStringInfoCharMacro(data, '\0');
	else if (!writer->raw)
	{
		char *printed = OutputFunctionCall(&writer->output, value);

		append_value(data, printed, (int) strlen(printed));
	}
	else if (writer->length == -1)
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		append_value(data, VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain));
	}
	else if (writer->by_value || writer->length == sizeof(uint64))
	{
		uint64 number =
			pg_hton64(writer->by_value ? (uint64) value : (uint64) DatumGetInt64(value));

		append_value(data, (char *) &number + sizeof(number) - writer->length, writer->length);
	}
	else
		append_value(data, DatumGetPointer(value), writer->length);
}

void
format_begin_reading(ValueReader *reader, const char *form, int encoding, const Column *column)
{
	Oid base = getBaseType(column->type);
	Oid input;

	reader->form = format_type_of_form(form);
	reader->encoding = encoding;
	reader->type = column->type;
	reader->fields = fields_if_changed(form + strcspn(form, "("), column->type);
	reader->typmod = column->typmod;
	reader->is_domain = base != column->type;
	reader->receives = reader->form == base && base != TEXTOID;
	if (reader->receives)
		getTypeBinaryInputInfo(column->type, &input, &reader->parameter);
	else
		getTypeInputInfo(column->type, &input, &reader->parameter);
	fmgr_info(input, &reader->input);
	initStringInfo(&reader->buffer);
}

/* The value at the cursor, which moves past it. */
StoredValue
format_next(StringInfo data)
{
	uint64 head = 0;
	StoredValue value;

	for (int shift = 0;; shift += 7)
	{
		if (data->cursor == data->len || shift > 28)
			format_report_damage();
		head |= (uint64) (data->data[data->cursor] & 0x7F) << shift;
		if ((data->data[data->cursor++] & 0x80) == 0)
			break;
	}
	if (head == 0)
		return (StoredValue){NULL, 0};
	if (head - 1 > (uint64) (data->len - data->cursor))
		format_report_damage();
	value = (StoredValue){data->data + data->cursor, (int) (head - 1)};
	data->cursor += value.length;
	return value;
}

/* The text of the value in the reader's buffer. */
static char *
as_text(ValueReader *reader)
{
	Oid receive;
	Oid parameter;

	if (reader->form == TEXTOID)
		return fields_rearrange(
			pg_any_to_server(reader->buffer.data, reader->buffer.len, reader->encoding),
			reader->fields, reader->type);
	getTypeBinaryInputInfo(reader->form, &receive, &parameter);
	return datum_to_text(OidReceiveFunctionCall(receive, &reader->buffer, parameter, -1),
						 reader->form);
}

/* Read one value.  Fails if the column's type does not take it; a domain may refuse NULL too. */
Datum
format_read(ValueReader *reader, StoredValue value)
{
	bool isnull = value.bytes == NULL;

	if (isnull && !reader->is_domain)
		return (Datum) 0;
	resetStringInfo(&reader->buffer);
	if (!isnull)
		appendBinaryStringInfo(&reader->buffer, value.bytes, value.length);
	if (reader->receives)
		return ReceiveFunctionCall(&reader->input, isnull ? NULL : &reader->buffer,
								   reader->parameter, reader->typmod);
	return InputFunctionCall(&reader->input, isnull ? NULL : as_text(reader), reader->parameter,
							 reader->typmod);
}
