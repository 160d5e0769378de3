-- run_between, as the schedule and the health view read it; and patterns of policy names.
SELECT no_plan();
SET TimeZone = 'UTC';

SELECT is(_retention.window_opens(windows, 'Europe/Berlin', since::timestamptz), opens::timestamptz, description)
FROM (VALUES
    ('01:00-05:00', '2026-06-30 00:30', '2026-06-30 00:30', 'inside, in the default zone'),
    ('01:00-05:00', '2026-06-30 03:00', '2026-06-30 23:00', 'the end is outside'),
    ('Fri 22:00-06:00 UTC', '2026-07-04 05:59', '2026-07-04 05:59', 'a window goes on past midnight'),
    ('Fri 22:00-06:00 UTC', '2026-07-03 05:00', '2026-07-03 22:00', 'and belongs to the day on which it starts'),
    ('Sun 22:00-06:00 UTC', '2026-06-29 01:00', '2026-06-29 01:00', 'also into the next week'),
    (' sat , SUNDAY 1:00 - 2:00:30  asia/tokyo ', '2026-06-30', '2026-07-03 16:00', 'as people type it'),
    ('Fri-Mon 12:00-13:00, Wed 00:00-24:00 UTC', '2026-06-29 13:00', '2026-07-01', 'several windows'),
    ('04:00-05:00', '2026-03-28 12:00', '2026-03-29 02:00', 'after daylight saving begins'),
    ('02:30-04:00', '2026-03-28 12:00', '2026-03-29 01:00', 'a start that is skipped'),
    ('02:00-03:00', '2026-03-28 12:00', '2026-03-30 00:00', 'a window that is skipped'),
    ('02:00-02:30', '2026-10-25 00:45', '2026-10-25 01:00', 'a window that is repeated')
) cases (windows, since, opens, description);

CREATE TABLE night_a (id, at) AS VALUES (1, timestamptz '2020-01-01');
CREATE TABLE night_b AS TABLE night_a;
CREATE TABLE nightly AS TABLE night_a;
SELECT count(retention_add_policy(t::regclass, time_column => 'at', expire_after => '1 day', run_every => '1 ms'))
FROM unnest('{night_a, night_b, nightly}'::text[]) t \gset

SELECT refuses(format('SELECT retention_alter_policy(''nightly'', run_between => %L)', windows), 'run_between.*' || cause, windows)
FROM (VALUES ('25:00-26:00', 'not a window'), ('', 'not a window'), ('1-5', 'not a window'), ('01:60-02:00', 'not a window'),
    ('Mon- 01:00-02:00', 'not a window'), ('01:00-02:00,', 'not a window'), ('01:00-01:00', 'ends when it starts'),
    ('01:00-02:00 Mars/Olympus', 'time zone'), ('01:00-02:00 UTC+2', 'time zone'),
    ('01:00-02:00 UTC, 03:00-04:00', 'comes once')) cases (windows, cause);
SELECT refuses($$SET retention.run_between = 'night'$$, 'not a window', 'the setting is checked too');
SELECT refuses($$SELECT retention_alter_policy('nightly', manual => true, run_between => '01:00-02:00')$$, 'manual', 'it would not confine a manual policy');

SELECT date_trunc('hour', now()) + '3 hours' AS opens \gset
SELECT to_char(:'opens'::timestamptz, 'HH24:00-HH24:30') AS later \gset
SET retention.run_between = :'later';
SELECT retention_alter_policy('night_a', run_between => '00:00-24:00') \gset
CALL retention_apply_batched(due_only => true);
SELECT is(remaining('retention_passes', 'policy'), 'night_a', 'the setting confines due_only, unless a policy has windows of its own');
SELECT results_eq($$SELECT state, next_run FROM retention_health WHERE policy = 'nightly'$$,
    format($$VALUES ('never run' COLLATE "default", timestamptz %L)$$, :'opens'), 'a policy that waits for its window is not behind');
RESET retention.run_between;
SELECT is(state, 'behind', 'as it is without one') FROM retention_health WHERE policy = 'nightly';

SELECT retention_alter_policy('night_b', run_between => :'later') \gset
SELECT is(remaining($$retention_apply('night_*')$$, 'policy'), 'night_a night_b', 'only * is special in a pattern');
SELECT is(remaining('night_b') || '/' || remaining('nightly'), '/1', 'a pass by hand needs no window');
SELECT is(remaining($$retention_check(' public.*ly ')$$, 'policy'), 'nightly', 'retention_check takes a pattern');
SELECT is(remaining($$retention_verify('night_*')$$, 'policy'), 'night_a night_b', 'so does retention_verify');
INSERT INTO night_b TABLE nightly;
CALL retention_apply_batched('*_b');
SELECT is(remaining('night_b') || '/' || remaining('nightly'), '/1', 'and the procedure');
SELECT retention_pause('night_a'), retention_pause('night*'), retention_resume('night_*') \gset
SELECT is(remaining('retention_policies WHERE paused', 'policy'), 'night_a nightly', 'a pattern pauses and resumes as * does');
SELECT refuses($$SELECT retention_pause('day*')$$, 'matches no', 'a pattern that matches nothing');
SELECT retention_add_policy('nightly', name => 'night*', time_column => 'at', expire_after => '100 years') \gset
SELECT is(remaining($$retention_apply('night*')$$, 'policy'), 'night*', 'a name comes before a pattern');

SELECT * FROM finish();
