/*
 * Checking a time pattern.
 *
 * The keywords are those of to_timestamp, in any letter case.  That function itself is of no use
 * here: it fails on some bad values and guesses at others, where a pass must do neither.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "base/timefields.h"
#include "base/timepattern.h"

#define MAX_PATTERN_LENGTH 256
#define USUAL_FORMATS                                                                              \
	"Use 'iso', 'epoch', 'epoch_ms', 'epoch_us', 'epoch_ns', 'uuidv7', or a pattern such as "      \
	"'YYYYMMDD' or 'YYYY-MM-DD HH24:MI:SS'."

/* Each keyword stands before those that are a prefix of it. */
static const TimeToken keywords[] = {
	{"YYYY", FIELD_YEAR, 4, false},		  {"YY", FIELD_YEAR, 2, false},
	{"IYYY", FIELD_ISO_YEAR, 4, false},	  {"IW", FIELD_ISO_WEEK, 2, false},
	{"Q", FIELD_QUARTER, 1, false},		  {"Month", FIELD_MONTH, 0, false},
	{"Mon", FIELD_MONTH, 0, false},		  {"MM", FIELD_MONTH, 2, false},
	{"DDD", FIELD_YEAR_DAY, 3, false},	  {"DD", FIELD_DAY, 2, false},
	{"Day", FIELD_WEEKDAY, 0, false},	  {"Dy", FIELD_WEEKDAY, 0, false},
	{"HH24", FIELD_HOUR, 2, false},		  {"HH12", FIELD_HOUR12, 2, false},
	{"HH", FIELD_HOUR12, 2, false},		  {"MI", FIELD_MINUTE, 2, false},
	{"SS", FIELD_SECOND, 2, false},		  {"MS", FIELD_FRACTION, 3, false},
	{"US", FIELD_FRACTION, 6, false},	  {"FF1", FIELD_FRACTION, 1, false},
	{"FF2", FIELD_FRACTION, 2, false},	  {"FF3", FIELD_FRACTION, 3, false},
	{"FF4", FIELD_FRACTION, 4, false},	  {"FF5", FIELD_FRACTION, 5, false},
	{"FF6", FIELD_FRACTION, 6, false},	  {"AM", FIELD_MERIDIEM, 0, false},
	{"PM", FIELD_MERIDIEM, 0, false},	  {"TZH", FIELD_ZONE_HOUR, 0, false},
	{"TZM", FIELD_ZONE_MINUTE, 2, false}, {"OF", FIELD_OFFSET, 0, false},
};

/* Spellings of Java and strftime, and ours for them.  "mm" is handled apart. */
static const struct
{
	const char *theirs;
	const char *ours;
} respellings[] = {
	{"%Y", "YYYY"},		  {"%y", "YY"},			{"%m", "MM"},	  {"%d", "DD"},
	{"%j", "DDD"},		  {"%H", "HH24"},		{"%M", "MI"},	  {"%S", "SS"},
	{"%f", "US"},		  {"%z", "OF"},			{"%b", "Mon"},	  {"%B", "Month"},
	{"%F", "YYYY-MM-DD"}, {"%T", "HH24:MI:SS"}, {"yyyy", "YYYY"}, {"MMMM", "Month"},
	{"MMM", "Mon"},		  {"dd", "DD"},			{"HH24", "HH24"}, {"hh24", "HH24"},
	{"HH12", "HH24"},	  {"HH", "HH24"},		{"hh", "HH24"},	  {"SSSSSS", "US"},
	{"SSS", "MS"},		  {"ss", "SS"},			{"XXX", "OF"},	  {"'", "\""},
};

/* The pattern as we spell it, assuming that it was written for Java or strftime. */
static char *
respell(const char *typed)
{
	StringInfoData ours;
	bool after_hour = false;

	initStringInfo(&ours);
	for (const char *c = typed; *c != '\0';)
	{
		size_t i = 0;

		while (i < lengthof(respellings) &&
			   strncmp(c, respellings[i].theirs, strlen(respellings[i].theirs)) != 0)
			i++;
		if (after_hour && pg_strncasecmp(c, "mm", 2) == 0)
		{
			appendStringInfoString(&ours, "MI");
			after_hour = false;
			c += 2;
		}
		else if (i < lengthof(respellings))
		{
			appendStringInfoString(&ours, respellings[i].ours);
			after_hour = strcmp(respellings[i].ours, "HH24") == 0;
			c += strlen(respellings[i].theirs);
		}
		else
		{
			after_hour = after_hour && !isalpha((unsigned char) *c);
			appendStringInfoChar(&ours, *c++);
		}
	}
	return ours.data;
}

static const TimeToken *
find_keyword(const char *text)
{
	for (size_t i = 0; i < lengthof(keywords); i++)
	{
		if (pg_strncasecmp(text, keywords[i].text, strlen(keywords[i].text)) == 0)
			return &keywords[i];
	}
	return NULL;
}

/* Read one token and advance; or return what is wrong. */
static const char *
read_token(const char **cursor, TimeToken *token)
{
	bool unpadded = pg_strncasecmp(*cursor, "FM", 2) == 0 && find_keyword(*cursor + 2) != NULL;
	const char *c = unpadded ? *cursor + 2 : *cursor;
	const TimeToken *keyword = find_keyword(c);
	const char *end = c + 1;

	if (keyword != NULL)
	{
		*token = *keyword;
		token->unpadded = unpadded;
		*cursor = c + strlen(keyword->text);
		return NULL;
	}
	if (*c == '"')
	{
		end = strchr(++c, '"');
		if (end == NULL)
			return "it has an unclosed quote";
	}
	else if ((isalnum((unsigned char) *c) && *c != 'T') || *c == '%' || *c == '\'')
		return psprintf("\"%s\" does not start with a known field", c);
	*token = (TimeToken){pnstrdup(c, end - c), FIELD_LITERAL, 0, false};
	*cursor = **cursor == '"' ? end + 1 : end;
	return NULL;
}

/* Do the fields name exactly one span?  Returns what is wrong, or NULL. */
static const char *
check_fields(const bool *has)
{
	bool day = has[FIELD_DAY] || has[FIELD_YEAR_DAY];
	bool hour = has[FIELD_HOUR] || has[FIELD_HOUR12];

	if (!has[FIELD_YEAR] && !has[FIELD_ISO_YEAR])
		return "it has no year";
	if (has[FIELD_ISO_YEAR] != has[FIELD_ISO_WEEK])
		return "IYYY and IW go together";
	if (has[FIELD_QUARTER] + has[FIELD_MONTH] + has[FIELD_YEAR_DAY] + has[FIELD_ISO_WEEK] > 1 ||
		(has[FIELD_YEAR] && has[FIELD_ISO_YEAR]) || (has[FIELD_HOUR] && has[FIELD_HOUR12]))
		return "its fields contradict each other";
	if (has[FIELD_HOUR12] != has[FIELD_MERIDIEM])
		return has[FIELD_HOUR12] ? "HH is the hour from 1 to 12, and there is no AM or PM"
								 : "AM or PM needs the hour as HH12";
	if ((has[FIELD_DAY] && !has[FIELD_MONTH]) || (hour && !day) || (has[FIELD_MINUTE] && !hour) ||
		(has[FIELD_SECOND] && !has[FIELD_MINUTE]) || (has[FIELD_FRACTION] && !has[FIELD_SECOND]) ||
		(has[FIELD_ZONE_MINUTE] && !has[FIELD_ZONE_HOUR]))
		return "it skips a field between the year and its finest one";
	return NULL;
}

static const char *
read_pattern(const char *typed, TimePattern *pattern)
{
	memset(pattern, 0, sizeof(TimePattern));
	for (const char *c = typed; *c != '\0';)
	{
		TimeToken *token = palloc(sizeof(TimeToken));
		const char *problem = read_token(&c, token);

		if (problem != NULL)
			return problem;
		if (token->field != FIELD_LITERAL && pattern->has[token->field])
			return token->field == FIELD_MONTH
					   ? "it has the month twice (\"mm\" is the month, and MI the minute)"
					   : psprintf("it has %s twice", token->text);
		pattern->has[token->field] = true;
		if (token->field <= FIELD_FRACTION)
			pattern->finest = Max(pattern->finest, token->field);
		pattern->tokens = lappend(pattern->tokens, token);
	}
	return check_fields(pattern->has);
}

TimePattern *
time_pattern_parse(const char *typed)
{
	TimePattern *pattern = palloc(sizeof(TimePattern));
	const char *problem;
	char *ours;

	if (strlen(typed) > MAX_PATTERN_LENGTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("time_format is longer than the limit of %d bytes", MAX_PATTERN_LENGTH));
	problem = read_pattern(typed, pattern);
	if (problem == NULL)
		return pattern;
	ours = respell(typed);
	ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
			errmsg("invalid time_format '%s': %s", typed, problem),
			read_pattern(ours, pattern) == NULL ? errhint("Use time_format => '%s'.", ours)
												: errhint(USUAL_FORMATS));
}

/* Can a number match it? */
bool
time_pattern_is_numeric(const TimePattern *pattern)
{
	ListCell *cell;

	foreach(cell, pattern->tokens)
	{
		if (((TimeToken *) lfirst(cell))->digits == 0)
			return false;
	}
	return true;
}

/* Do values that match it sort in the order of their times? */
bool
time_pattern_sorts(const TimePattern *pattern)
{
	TimeField previous = FIELD_YEAR;
	ListCell *cell;

	foreach(cell, pattern->tokens)
	{
		TimeToken *token = lfirst(cell);

		if (token->field == FIELD_LITERAL)
			continue;
		if (token->field < previous || token->field > FIELD_FRACTION || token->digits == 0 ||
			token->unpadded || (token->field == FIELD_YEAR && token->digits != 4))
			return false;
		previous = token->field;
	}
	return true;
}
