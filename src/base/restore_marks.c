/*
 * What the data directory tells of restores from a physical backup.
 *
 * A mark is a text that stands for one restore.  A policy that was approved before a mark appeared
 * has been restored.  A standby inherits its primary's marks, and a promotion adds none.
 *
 * A preloaded library sees how the server starts, and writes a mark of its own.  The others are
 * read from what recovery leaves behind.  They miss a recovery without a target, which leaves the
 * same files as a promotion.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/restore_marks.h"

#define MARK_FILE "retention_restored"
#define NEW_MARK_FILE MARK_FILE ".tmp"

/* The reason that a timeline's history gives for a promotion. */
#define NO_TARGET "no recovery target specified"

static bool
file_is_there(const char *path)
{
	return access(path, F_OK) == 0;
}

static bool
has_recovery_target(void)
{
	static const char *const settings[] = {"recovery_target", "recovery_target_lsn",
										   "recovery_target_name", "recovery_target_time",
										   "recovery_target_xid"};

	for (int i = 0; i < (int) lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i], false, false)[0] != '\0')
			return true;
	}
	return false;
}

static bool
starts_as_restore(void)
{
	if (file_is_there(STANDBY_SIGNAL_FILE))
		return has_recovery_target();
	return file_is_there(RECOVERY_SIGNAL_FILE) || file_is_there(BACKUP_LABEL_FILE);
}

/*
 * Write a mark if the server is starting from a backup.  Call it while the library is preloaded.
 * Recovery is about to remove the files that show a restore, so the server does not start unless
 * the mark is durable.
 */
void
restore_marks_note_start(void)
{
	FILE *file;

	if (IsUnderPostmaster || !starts_as_restore())
		return;
	file = AllocateFile(NEW_MARK_FILE, "w");
	if (file == NULL ||
		fprintf(file, "started " INT64_FORMAT " %d\n", GetCurrentTimestamp(), MyProcPid) < 0 ||
		FreeFile(file) != 0)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", NEW_MARK_FILE),
				errdetail("It keeps retention policies from purging a restored server."));
	(void) durable_rename(NEW_MARK_FILE, MARK_FILE, FATAL);
	ereport(LOG, errmsg("this server starts from a backup, so its retention policies wait"),
			errhint("To let them run, call retention_resume() in each database."));
}

/* The file's lines that are not empty; NIL if there is no such file. */
static List *
read_lines(const char *path)
{
	FILE *file = AllocateFile(path, "r");
	List *lines = NIL;
	char line[MAXPGPATH];

	if (file == NULL && errno == ENOENT)
		return NIL;
	while (file != NULL && fgets(line, sizeof(line), file) != NULL)
	{
		if (pg_strip_crlf(line) > 0)
			lines = lappend(lines, pstrdup(line));
	}
	if (file == NULL || ferror(file))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
	FreeFile(file);
	return lines;
}

/*
 * A mark if the server was started from a base backup on its present timeline.  A promoted standby
 * also came from a backup, but has left that timeline, and so gets none.
 */
static List *
backup_marks(TimeLineID timeline)
{
	List *label = read_lines(BACKUP_LABEL_OLD);

	if (label == NIL || strstr(linitial(label), psprintf("(file %08X", timeline)) == NULL)
		return NIL;
	return list_make1(linitial(label));
}

/* Each recovery that stopped at a target, as "parent timeline, tab, position". */
static List *
recovery_marks(TimeLineID timeline)
{
	char path[MAXPGPATH];
	List *marks = NIL;
	ListCell *cell;

	TLHistoryFilePath(path, timeline);
	foreach(cell, read_lines(path))
	{
		char *line = lfirst(cell);
		char *reason = strchr(line, '\t');

		reason = reason != NULL ? strchr(reason + 1, '\t') : NULL;
		if (line[0] != '#' && reason != NULL && strstr(reason, NO_TARGET) == NULL)
			marks = lappend(marks, pnstrdup(line, reason - line));
	}
	return marks;
}

static TimeLineID
current_timeline(void)
{
#if PG_VERSION_NUM >= 150000
	return GetWALInsertionTimeLine();
#else
	return ThisTimeLineID;
#endif
}

/* This server's marks, as strings.  They cannot change after recovery, and are then cached. */
const List *
restore_marks(void)
{
	static bool known = false;
	static List *marks = NIL;
	MemoryContext caller;

	if (RecoveryInProgress())
		return read_lines(MARK_FILE);
	if (known)
		return marks;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	marks = list_concat(list_concat(read_lines(MARK_FILE), backup_marks(current_timeline())),
						recovery_marks(current_timeline()));
	known = true;
	MemoryContextSwitchTo(caller);
	return marks;
}
