/*
 * Finding the person's values in a text, and blanking them.
 *
 * Nothing is parsed: the text may be SQL within SQL, JSON, a reason or an error's message.
 */
#include "postgres.h"

#include <ctype.h>

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/sqltext.h"
#include "erase/erasure.h"

#define BLANK "[erased]"

/* A value of this length is no chance match, wherever it stands.  Nor is one with an "@". */
#define DISTINCTIVE_LENGTH 16

typedef struct Key
{
	const List *columns;
	const List *values; /* as text */
} Key;

/* The keys whose first value starts with one word. */
typedef struct KeysByWord
{
	uint32 word; /* see next_word() */
	List *keys;
} KeysByWord;

static bool
is_word_char(char c)
{
	return isalnum((unsigned char) c) || IS_HIGHBIT_SET(c) || c == '_';
}

static bool
is_among(char c, const char *characters)
{
	return c != '\0' && strchr(characters, c) != NULL;
}

static bool
starts_with(const char *text, const char *start)
{
	return pg_strncasecmp(text, start, strlen(start)) == 0;
}

static bool
is_number(const char *value)
{
	return value[strspn(value, "-.0123456789")] == '\0';
}

/*
 * The end of "wanted" if it starts at "at", in any letter case; or NULL.  The characters in
 * "quotes" are passed over, since each level of quoting doubles them.
 */
static const char *
match_end(const char *at, const char *wanted, const char *quotes)
{
	const char *c = at;

	if (is_among(*at, quotes))
		return NULL;
	for (; *wanted != '\0'; wanted++)
	{
		if (is_among(*wanted, quotes))
			continue;
		c += strspn(c, quotes);
		if (pg_ascii_tolower(*c++) != pg_ascii_tolower(*wanted))
			return NULL;
	}
	return c == at || is_word_char(*c) ? NULL : c;
}

/* The same for a value, which must not be a part of a longer number, address or name. */
static const char *
word_end(const char *text, const char *at, const char *value)
{
	const char *end;

	if (at > text && (is_word_char(at[-1]) || is_among(at[-1], ".-+@")))
		return NULL;
	end = match_end(at, value, "'\\");
	return end != NULL && is_among(*end, ".-+@") && is_word_char(end[1]) ? NULL : end;
}

/* If "at" starts a comparison with the column, as in "id = " or "id IN ": what follows; or NULL. */
static const char *
after_comparison(const char *text, const char *at, const char *column)
{
	static const char *const operators[] = {
		"=", "<>", "!=", ": ", "in ", "in(", "not in", "is distinct from", "is not distinct from"};
	const char *c = at > text && is_word_char(at[-1]) ? NULL : match_end(at, column, "'\"\\");

	if (c == NULL)
		return NULL;
	c += strspn(c, "\")");
	if (starts_with(c, "::"))
		c += strcspn(c, " =<!");
	c += strspn(c, " \t\n");
	for (size_t i = 0; i < lengthof(operators) && !starts_with(c, "=>"); i++)
	{
		if (starts_with(c, operators[i]))
			return c + strlen(operators[i]) - 1;
	}
	return NULL;
}

static bool
ends_comparison(const char *text, const char *at)
{
	return is_among(*at, "=<>);}") || starts_with(at, "\":") || word_end(text, at, "and") != NULL ||
		   word_end(text, at, "or") != NULL;
}

/* Does the word between "at" and "end" stand for the person? */
static bool
is_mention(const char *text, const char *at, const char *end, const char *value, TextKind kind,
		   bool compared)
{
	if (is_number(value))
		return compared || (kind == TEXT_MESSAGE && !starts_with(end, " row") &&
							!(at - text >= 5 && starts_with(at - 5, "hold ")));
	return kind != TEXT_SQL || strlen(value) >= DISTINCTIVE_LENGTH || strchr(value, '@') != NULL ||
		   (compared && is_among(at[-1], "'\"$({,") && is_among(*end, "'\"$)},"));
}

/* NULL if the text does not mention the value. */
static char *
blank_value(const char *text, TextKind kind, const char *column, const char *value)
{
	StringInfoData result = {0};
	const char *copied = text;
	const char *operator_end = NULL; /* while the text is in a comparison with the column */

	for (const char *at = text; *at != '\0'; at++)
	{
		const char *end = word_end(text, at, value);
		bool compared = operator_end != NULL && at > operator_end;

		if (end != NULL && is_mention(text, at, end, value, kind, compared))
		{
			if (result.data == NULL)
				initStringInfo(&result);
			appendBinaryStringInfo(&result, copied, (int) (at - copied));
			appendStringInfoString(&result, BLANK);
			copied = end;
			at = end - 1;
		}
		else if (operator_end == NULL)
			operator_end = after_comparison(text, at, column);
		else if (compared && ends_comparison(text, at))
			operator_end = NULL;
	}
	if (result.data != NULL)
		appendStringInfoString(&result, copied);
	return result.data;
}

/* Hash the next run of word characters, in any letter case, and move past it.  0 if there is none.
 */
static uint32
next_word(const char **text)
{
	uint32 hash = 0;

	while (**text != '\0' && !is_word_char(**text))
		(*text)++;
	while (is_word_char(**text))
		hash = hash_combine(hash, pg_ascii_tolower(*(*text)++)) | 1U << 31;
	return hash;
}

static void
add_key(HTAB *sought, const List *columns, List *values)
{
	Key *key = palloc(sizeof(Key));
	const char *first = linitial(values);
	uint32 word = next_word(&first);
	bool found;
	KeysByWord *entry = hash_search(sought, &word, HASH_ENTER, &found);

	*key = (Key){columns, values};
	entry->keys = lappend(found ? entry->keys : NIL, key);
}

static void
add_identifier(HTAB *sought, const Identifier *identifier)
{
	Statement *statement = statement_create();
	List *items = NIL;
	char *list;
	Rows *rows;
	ListCell *cell;

	foreach(cell, identifier->columns)
		items = lappend(items, psprintf("btrim(k ->> %s)",
										quote_literal_cstr(((Column *) lfirst(cell))->name)));
	list = strings_join(items, ", ");
	rows = statement_rows(statement,
						  psprintf("SELECT ARRAY[%s] FROM %s i WHERE num_nulls(%s) = 0", list,
								   statement_source(statement, identifier->keys), list));
	for (int i = 0; i < rows->count; i++)
		add_key(sought, identifier->columns, rows_text_list(rows, i, 0));
}

/* The keys of these Identifiers, for mentions_blank().  A person may have very many. */
HTAB *
mentions_prepare(const List *identifiers)
{
	HASHCTL control = {
		.keysize = sizeof(uint32), .entrysize = sizeof(KeysByWord), .hcxt = CurrentMemoryContext};
	HTAB *sought =
		hash_create("retention erased values", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	foreach(cell, identifiers)
		add_identifier(sought, lfirst(cell));
	return sought;
}

/* A key of several columns is blanked only if the text has all its values. */
static const char *
blank_key(const char *text, TextKind kind, const Key *key)
{
	const char *blanked = text;
	ListCell *column;
	ListCell *value;

	forboth(column, key->columns, value, key->values)
	{
		blanked = blank_value(blanked, kind, ((Column *) lfirst(column))->name, lfirst(value));
		if (blanked == NULL)
			return text;
	}
	return blanked;
}

static int
compare_lengths(const ListCell *left, const ListCell *right)
{
	return list_length(((Key *) lfirst(right))->values) -
		   list_length(((Key *) lfirst(left))->values);
}

/* The text without the sought keys.  It is the same pointer if it has none of them. */
const char *
mentions_blank(const char *text, TextKind kind, HTAB *sought)
{
	const char *rest = text;
	List *keys = NIL;
	ListCell *cell;

	for (uint32 word; (word = next_word(&rest)) != 0;)
	{
		const KeysByWord *entry = hash_search(sought, &word, HASH_FIND, NULL);

		keys = list_concat(keys, entry != NULL ? entry->keys : NIL);
	}

	/* Longer keys come first, since each needs values that a shorter one would blank. */
	list_sort(keys, compare_lengths);
	foreach(cell, keys)
	{
		CHECK_FOR_INTERRUPTS();
		text = blank_key(text, kind, lfirst(cell));
	}
	list_free(keys);
	return text;
}
