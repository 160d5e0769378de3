-- What a user is told where rows are kept in doubt.
SET timezone = 'Australia/Sydney';
CREATE SCHEMA told;

-- Times without a zone, and text that cannot be read
CREATE TABLE told.tokens (at timestamp);
SELECT retention_add_policy('told.tokens', time_column => 'at', expire_after => '1 day', paused => true);
CREATE TABLE told.lines (at) AS VALUES ('2020-01-05 10:00:00 UTC'), ('2020/01/05'), ('Jan 5'), (NULL);
SELECT retention_add_policy('told.lines', time_column => 'at', time_format => 'iso', expire_after => '1 day', keep_if => 'at < ''2''', manual => true);

-- A resume without a name
SELECT retention_pause('told.*');
SELECT retention_resume('told.*');

-- A condition that may keep less
SELECT retention_alter_policy('told.lines', keep_if => 'at < ''1''');

-- Dropping the backup of a swap
ALTER TABLE told.lines RENAME TO lines_old;
CREATE TABLE told.lines (LIKE told.lines_old);
DROP TABLE told.lines_old;

DROP TABLE told.lines, told.tokens;
DROP SCHEMA told;
RESET timezone;
