/*
 * The names within stored values: the fields of composite types, and the labels of enums.
 *
 * Fields match by name, as columns do.  The text of a composite value has no names, so they are
 * stored beside it, as in ("a","b"("c")).  A dropped field's name is empty.
 *
 * An enum's value is stored as its label.  In the place of fields it has the renames of labels that
 * have happened since, oldest first, as in ("old"="new").
 *
 * Arrays, domains and ranges are described as the type that they are made of.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "metadata/undo_fields.h"

typedef struct Field
{
	const char *name;
	List *fields;
	const char *new_label; /* not NULL if this is no field, but a rename of the label "name" */
	Oid type;			   /* not stored */
} Field;

/* What is left of the type without the arrays, domains and ranges around it. */
static Oid
innermost_type(Oid type)
{
	Oid base = getBaseType(type);
	Oid inner = type_is_range(base)		   ? get_range_subtype(base)
				: type_is_multirange(base) ? get_multirange_range(base)
										   : get_element_type(base);

	return OidIsValid(inner) ? innermost_type(inner) : base;
}

/* The composite type that values of this one hold, or InvalidOid. */
static Oid
composite_within(Oid type)
{
	Oid inner = innermost_type(type);

	return OidIsValid(get_typ_typrelid(inner)) ? inner : InvalidOid;
}

static bool
are_label_renames(const List *stored)
{
	return stored != NIL && ((Field *) linitial(stored))->new_label != NULL;
}

static List *
fields_of(Oid type)
{
	Oid composite = composite_within(type);
	TupleDesc desc = OidIsValid(composite) ? lookup_rowtype_tupdesc_copy(composite, -1) : NULL;
	List *fields = NIL;

	check_stack_depth();
	for (int i = 0; desc != NULL && i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		Field *field;

		if (attribute->attisdropped)
			continue;
		field = palloc(sizeof(Field));
		*field = (Field){.name = NameStr(attribute->attname),
						 .fields = fields_of(attribute->atttypid),
						 .type = attribute->atttypid};
		fields = lappend(fields, field);
	}
	return fields;
}

static Field *
field_named(const List *fields, const char *name)
{
	ListCell *cell;

	foreach(cell, fields)
	{
		if (strcmp(((Field *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Names and values are quoted as the server quotes the fields of a record. */
static void
append_quoted(StringInfo out, const char *text)
{
	appendStringInfoChar(out, '"');
	for (; *text != '\0'; text++)
	{
		if (*text == '"' || *text == '\\')
			appendStringInfoChar(out, *text);
		appendStringInfoChar(out, *text);
	}
	appendStringInfoChar(out, '"');
}

/* Read up to one of "ends" outside quotes.  NULL if there is nothing before it. */
static char *
read_quoted(const char **cursor, const char *ends)
{
	const char *start = *cursor;
	const char *at = start;
	bool quoted = false;
	StringInfoData text;

	initStringInfo(&text);
	for (; *at != '\0' && (quoted || strchr(ends, *at) == NULL); at++)
	{
		if (quoted && (*at == '"' || *at == '\\') && at[1] == *at)
			appendStringInfoChar(&text, *at++);
		else if (*at == '"')
			quoted = !quoted;
		else
			appendStringInfoChar(&text, *at);
	}
	*cursor = at;
	return at > start ? text.data : NULL;
}

static char *
spell(const List *fields)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	foreach(cell, fields)
	{
		const Field *field = lfirst(cell);

		appendStringInfoChar(&out, out.len == 0 ? '(' : ',');
		append_quoted(&out, field->name);
		appendStringInfoString(&out, field->new_label != NULL ? "=" : spell(field->fields));
		if (field->new_label != NULL)
			append_quoted(&out, field->new_label);
	}
	if (fields != NIL)
		appendStringInfoChar(&out, ')');
	return out.data;
}

static List *
parse(const char **cursor)
{
	List *fields = NIL;

	check_stack_depth();
	while (**cursor == (fields == NIL ? '(' : ','))
	{
		Field *field = palloc0(sizeof(Field));
		char *name;

		++*cursor;
		name = read_quoted(cursor, ",()=");
		field->name = name != NULL ? name : "";
		if (**cursor == '=')
		{
			++*cursor;
			field->new_label = read_quoted(cursor, ",()");
		}
		field->fields = parse(cursor);
		fields = lappend(fields, field);
	}
	if (fields != NIL && **cursor == ')')
		++*cursor;
	return fields;
}

/* The description of a type's fields, as it is stored; empty if the type has none. */
char *
fields_describe(Oid type)
{
	return spell(fields_of(type));
}

/*
 * Keep the type's fields and labels from being renamed until this transaction ends.  A rename
 * changes the descriptions in the store, and would miss those that are not committed yet.
 */
void
fields_lock(Oid type)
{
	Oid inner = innermost_type(type);
	ListCell *cell;

	if (type_is_enum(inner))
		LockDatabaseObject(TypeRelationId, inner, 0, RowShareLock);
	else if (OidIsValid(get_typ_typrelid(inner)))
		LockRelationOid(get_typ_typrelid(inner), AccessShareLock);
	foreach(cell, fields_of(inner))
		fields_lock(((Field *) lfirst(cell))->type);
}

static List *
rename_within(List *stored, Oid type, const FieldRename *rename)
{
	Oid inner = innermost_type(type);
	List *present = fields_of(type);
	Field *field;
	ListCell *cell;

	if (inner == rename->enum_type && (stored == NIL || are_label_renames(stored)))
	{
		field = palloc(sizeof(Field));
		*field = (Field){.name = rename->from, .new_label = rename->to};
		return lappend(stored, field);
	}
	if (list_member_oid(rename->relids, get_typ_typrelid(inner)) &&
		(field = field_named(stored, rename->from)) != NULL)
		field->name = rename->to;
	foreach(cell, stored)
	{
		const Field *now;

		field = lfirst(cell);
		if ((now = field_named(present, field->name)) != NULL)
			field->fields = rename_within(field->fields, now->type, rename);
	}
	return stored;
}

/* The description of a column of "type", after the rename. */
char *
fields_rename(const char *description, Oid type, const FieldRename *rename)
{
	return spell(rename_within(parse(&description), type, rename));
}

/* The stored fields for fields_rearrange(), or NIL if the type can read values as they are. */
List *
fields_if_changed(const char *description, Oid type)
{
	return strcmp(description, fields_describe(type)) != 0 ? parse(&description) : NIL;
}

static void
refuse(Oid type, const char *why)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("a stored value does not fit type %s: %s", format_type_be(type), why),
			errhint("Change the column's type to text, restore, and change it back."));
}

static char *
rearrange_record(const char *value, const List *stored, Oid type)
{
	List *present = fields_of(type);
	List *values = NIL;
	StringInfoData out;
	ListCell *cell;

	foreach(cell, stored)
	{
		const char *name = ((Field *) lfirst(cell))->name;

		if (name[0] != '\0' && field_named(present, name) == NULL)
			refuse(type, psprintf("it has a field \"%s\"", name));
		if (*value++ != (values == NIL ? '(' : ','))
			refuse(type, "it is not a single record");
		values = lappend(values, read_quoted(&value, ",()"));
	}
	initStringInfo(&out);
	foreach(cell, present)
	{
		const Field *field = lfirst(cell);
		ListCell *old;
		ListCell *text;

		appendStringInfoChar(&out, out.len == 0 ? '(' : ',');
		forboth(old, stored, text, values)
		{
			const Field *was = lfirst(old);

			if (lfirst(text) != NULL && strcmp(was->name, field->name) == 0)
				append_quoted(&out, fields_rearrange(lfirst(text), was->fields, field->type));
		}
	}
	appendStringInfoChar(&out, ')');
	return out.data;
}

static char *
rearrange_array(char *value, const List *stored, Oid element)
{
	ArrayType *array = DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, value, TEXTOID, -1));
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &items, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			items[i] = CStringGetTextDatum(
				fields_rearrange(TextDatumGetCString(items[i]), stored, element));
	}
	array = construct_md_array(items, nulls, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
							   TEXTOID, -1, false, TYPALIGN_INT);
	return OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(array));
}

static char *
present_label(const char *label, const List *renames)
{
	ListCell *cell;

	foreach(cell, renames)
	{
		const Field *rename = lfirst(cell);

		if (rename->new_label != NULL && strcmp(label, rename->name) == 0)
			label = rename->new_label;
	}
	return pstrdup(label);
}

/*
 * The text of a value with the fields and labels that the type has now.  A dropped field is left
 * out, and an added one is NULL.  Fails if a stored field has no place, though it was not dropped.
 */
char *
fields_rearrange(char *value, const List *stored, Oid type)
{
	bool labels = are_label_renames(stored);
	Oid base;

	if (stored == NIL || (!labels && fields_of(type) == NIL))
		return value;
	base = getBaseType(type);
	if (type_is_array(base))
		return rearrange_array(value, stored, get_element_type(base));
	if (type_is_rowtype(base))
		return rearrange_record(value, stored, base);
	if (!type_is_range(base) && !type_is_multirange(base))
		return present_label(value, stored);
	/* Other fields may give the bounds of a range another order. */
	if (strcmp(spell(stored), fields_describe(type)) != 0)
		refuse(base, "the fields or labels of its bounds have changed");
	return value;
}
