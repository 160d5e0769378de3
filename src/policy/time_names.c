/*
 * What a column's name says about the time in it.
 *
 * The first word that is known gives the score.  Each unknown word lowers it, because
 * "password_expires_at" is about the password and not about the row.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "base/sqltext.h"
#include "policy/time_names.h"

#define SCORE_PLAIN 80 /* as in "ts", which has no other word */
#define SCORE_UNKNOWN 50
#define UNKNOWN_WORD_PERCENT 60

typedef struct Meaning
{
	int score;
	bool names_time;
	const char *words; /* between blanks; one that ends in * is a stem */
} Meaning;

static const Meaning meanings[] = {
	{0, false, " birth* dob born bday anniversar* founded "},
	{100, true, " expir* until "},
	{92, true, " creat* inserted ctime added "},
	{78, true, " logged recorded occur* received ingested observed measured captured collected "},
	{74, false, " event entry log* insert* sent start* begin* connect* issued joined placed "},
	{70, true, " ended finish* complet* closed processed submitted applied published "},
	{70, false, " end "},
	{62, true, " updat* modif* changed mtime edited "},
	{58, false, " last* latest seen "},
	{35, false, " next* sched* due first* initial* delet* cancel* fail* lock* "},
};

static const char *const time_words =
	" at on ts dt day date time timestamp datetime stamp tstamp epoch unixtime when clock ";
static const char *const filler_words = " of utc gmt tz unix ms us ns millis micros nanos sec ";
static const char *const other_words =
	" id key no num number count size bytes length hash crc checksum phone amount total seq ip "
	"offset version ";
static const char *const joined_endings[] = {"timestamp", "time", "date"};

static bool
is_among(const char *word, const char *words)
{
	for (const char *item = words + 1; *item != '\0'; item = strchr(item, ' ') + 1)
	{
		size_t length;

		if (*item != *word)
			continue;
		length = strcspn(item, "* ");
		if (strncmp(word, item, length) == 0 && (item[length] == '*' || word[length] == '\0'))
			return true;
	}
	return false;
}

/* "starttime" is two words, but "update" is one. */
static List *
add_word(List *words, char *word)
{
	for (size_t i = 0; i < lengthof(joined_endings) && !is_among(word, time_words); i++)
	{
		int stem = (int) strlen(word) - (int) strlen(joined_endings[i]);

		if (stem >= 3 && strcmp(word + stem, joined_endings[i]) == 0)
			return lappend(lappend(words, pnstrdup(word, stem)), word + stem);
	}
	return lappend(words, word);
}

/* In lower case.  Words end at punctuation, at digits and before a capital. */
static List *
split_words(const char *name)
{
	List *words = NIL;

	for (const char *c = name; *c != '\0';)
	{
		char word[NAMEDATALEN];
		int length = 0;

		while (isalpha((unsigned char) *c) &&
			   (length == 0 || !isupper((unsigned char) *c) || isupper((unsigned char) c[-1])))
			word[length++] = (char) pg_ascii_tolower(*c++);
		if (length > 0)
			words = add_word(words, pnstrdup(word, length));
		else
			c++;
	}
	return words;
}

static const Meaning *
meaning_of(const char *word)
{
	for (const Meaning *meaning = meanings; meaning < meanings + lengthof(meanings); meaning++)
	{
		if (is_among(word, meaning->words))
			return meaning;
	}
	return NULL;
}

/* "table" is in any case.  A word that is part of it, as in orders.order_date, changes nothing. */
TimeName
time_name_judge(const char *column, const char *table)
{
	List *words = split_words(column);
	char *subject = strings_join(split_words(table), "");
	const Meaning *first = NULL;
	TimeName name = {0};
	int percent = 100;
	ListCell *cell;

	foreach(cell, words)
	{
		const char *word = lfirst(cell);
		const Meaning *meaning = meaning_of(word);

		if (meaning != NULL && meaning->score == 0)
			return name;
		if (meaning != NULL)
		{
			first = first != NULL ? first : meaning;
			name.names_time |= meaning->names_time;
		}
		else if (is_among(word, time_words))
			name.names_time = true;
		else if (!is_among(word, filler_words) && strstr(subject, word) == NULL)
			percent = percent * UNKNOWN_WORD_PERCENT / 100;
		name.names_other |= is_among(word, other_words) || strcmp(word, "by") == 0;
	}
	if (first != NULL)
		name.score = Max(first->score * percent / 100, 1);
	else
		name.score = percent == 100 && name.names_time ? SCORE_PLAIN : SCORE_UNKNOWN;
	return name;
}
