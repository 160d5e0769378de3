/*
 * The options of a policy, in the order in which a definition prints them.
 *
 * The includer defines POLICY_OPTION(id, name, type, flags, fallback, least); options.h explains
 * the fields.  An option's name is also that of its column in _retention.policy and in
 * retention_policies, and of its argument in retention_add_policy() and retention_alter_policy().
 * Columns and arguments are found by that name, wherever they stand.
 */

/* There is no include guard, since each includer expands the list in its own way. */

/* clang-format off */
POLICY_OPTION(OPT_PARTITION_BY, "partition_by", TEXTOID, OPTION_RULE | OPTION_COLUMNS, NULL, 0)
POLICY_OPTION(OPT_DATASET_BY, "dataset_by", TEXTOID, OPTION_RULE | OPTION_COLUMNS | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_ONLY_WHERE, "only_where", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_TIME_COLUMN, "time_column", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_TIME_FORMAT, "time_format", TEXTOID, OPTION_RULE | OPTION_SWEPT, "iso", 0)
POLICY_OPTION(OPT_TIME_ZONE, "time_zone", TEXTOID, OPTION_RULE | OPTION_FOR_TTL | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_BY_ARRIVAL, "by_arrival", BOOLOID, OPTION_RULE, "false", 0)
POLICY_OPTION(OPT_EXPIRE_AFTER, "expire_after", INTERVALOID, OPTION_RULE | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_MAX_TOTAL_ROWS, "max_total_rows", INT8OID, OPTION_RULE, NULL, 0)
POLICY_OPTION(OPT_SHRINK_TO, "shrink_to", INT8OID, OPTION_RULE, NULL, 0)
POLICY_OPTION(OPT_MIN_DATASET_ROWS, "min_dataset_rows", INT8OID, OPTION_RULE, "0", 0)
POLICY_OPTION(OPT_EXPORT_ONLY, "export_only", BOOLOID, OPTION_RULE, "false", 0)
POLICY_OPTION(OPT_KEEP_LAST, "keep_last", INT4OID, OPTION_RULE, NULL, 1)
POLICY_OPTION(OPT_KEEP_IF, "keep_if", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_OVERRIDES_FROM, "overrides_from", TEXTOID, OPTION_RULE | OPTION_SQL, NULL, 0)
POLICY_OPTION(OPT_ARCHIVE_SET, "archive_set", TEXTOID, OPTION_RULE | OPTION_SQL, NULL, 0)
POLICY_OPTION(OPT_MOVE_TO, "move_to", REGCLASSOID, OPTION_RULE | OPTION_SWEPT, NULL, 0)
POLICY_OPTION(OPT_LEAVES, "leaves", TEXTOID, OPTION_RULE | OPTION_SWEPT, "drop", 0)
POLICY_OPTION(OPT_STOP_ABOVE_PERCENT, "stop_above_percent", NUMERICOID, OPTION_RULE, NULL, 0)
POLICY_OPTION(OPT_MASK_FIRST, "mask_first", BOOLOID, OPTION_RULE, "false", 0)
POLICY_OPTION(OPT_RUN_EVERY, "run_every", INTERVALOID, OPTION_FOR_TTL | OPTION_SWEPT, "1 hour", 0)
POLICY_OPTION(OPT_MANUAL, "manual", BOOLOID, OPTION_FOR_TTL | OPTION_SWEPT, "false", 0)
POLICY_OPTION(OPT_AFTER_WRITE, "after_write", BOOLOID, OPTION_SWEPT, "false", 0)
POLICY_OPTION(OPT_BATCH_ROWS, "batch_rows", INT4OID, OPTION_SWEPT, "10000", 1)
POLICY_OPTION(OPT_ROWS_PER_SECOND, "rows_per_second", INT4OID, OPTION_SWEPT, NULL, 1)
POLICY_OPTION(OPT_WORKERS, "workers", INT4OID, OPTION_SWEPT, "1", 1)
POLICY_OPTION(OPT_ARTIFACT_TYPE, "artifact_type", TEXTOID, OPTION_FOR_TTL | OPTION_SWEPT, NULL, 0)
/* clang-format on */
