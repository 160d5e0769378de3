-- Input that is nearly right has the result of the clean value, or an error that says what to write.
SET client_min_messages = warning;
SELECT no_plan();

-- Columns
CREATE TABLE "Post" (id int PRIMARY KEY, "Created At" timestamptz, "Blog Id" int, "Is Pinned" boolean, done boolean, "Not Done" boolean);
SELECT retention_add_policy('"Post"', time_column => 'created at', dataset_by => U&'blog\00A0id', keep_if => 'is pinned',
                            only_where => 'not done', expire_after => '1 day') \gset
SELECT results_eq('SELECT time_column, dataset_by, keep_if FROM retention_policies',
                  $$VALUES ('"Created At"', '"Blog Id"', '"Is Pinned"')$$, 'a name that SQL cannot read matches in any case');
SELECT is(only_where, 'not done', 'but an expression stays one') FROM retention_policies;
ALTER TABLE "Post" ADD "CREATED AT" timestamptz;
SELECT refuses(format($$SELECT retention_alter_policy('Post', %s => 'created at')$$, option),
               'ambiguous.*"Created At", "CREATED AT"', option || ' must tell two such columns apart')
FROM unnest('{time_column,partition_by}'::text[]) option;
SELECT refuses($$SELECT retention_alter_policy('Post', dataset_by => '"blog id"')$$, 'does not exist.*"Blog Id"', 'a quoted name is exact');

-- A policy's name, written as its table's
SELECT is((SELECT policy FROM retention_apply(typed)), 'Post', typed) FROM unnest(ARRAY['"Post"', 'public."Post"', ' Post ', 'public.Post']) typed;
SELECT refuses($$SELECT retention_pause('post')$$, 'Did you mean ''Post''', 'letter case counts');
BEGIN;
SELECT retention_remove_policy('"Post"', if_exists => true) \gset
SELECT count(*) AS policies FROM retention_policies \gset
ROLLBACK;
SELECT is(:policies, 0, 'it is removed by that spelling too');

-- Periods
SELECT is(typed::retention_period::text, '90 days', 'pasted blanks are blanks')
FROM unnest(ARRAY[U&'90\00A0days', U&'\FEFF90\202Fdays\2009', U&'P90D\00A0']) typed;
SELECT refuses(format($$SELECT retention_alter_policy('Post', run_every => %L)$$, typed), 'cron schedule.*manual => true', typed)
FROM unnest(ARRAY['0 2 * * *', '*/5 * * * *', '0 2 1 1 0', '0 2 * * MON-FRI', '@daily']) typed;
SELECT is('@ 1 day 2 hours 3 minutes'::retention_period::text, '1 day 2 hours 3 minutes', 'a verbose interval is no schedule');

-- A default name that another owner has taken
CREATE ROLE ann;
CREATE ROLE bob;
GRANT CREATE ON SCHEMA public TO ann, bob;
SET ROLE bob;
CREATE TABLE other (id int PRIMARY KEY);
SELECT retention_add_policy('other', name => 'events', keep_last => 1) \gset
SET ROLE ann;
CREATE TABLE events (id int PRIMARY KEY);
SELECT is(retention_add_policy('events', keep_last => 1), 'events@ann', 'the policy is named after its owner too');
SELECT refuses($$SELECT retention_apply('events')$$, 'another owner.*Did you mean ''events@ann''', 'which the usual name points to');
SET ROLE bob;
SELECT retention_remove_policy('events') \gset
SET ROLE ann;
SELECT is(retention_add_policy('events', keep_last => 1), 'events@ann', 'a migration that is run again finds it');
CREATE TABLE notes (id int PRIMARY KEY);
SELECT retention_add_policy('events', name => 'notes', keep_last => 1) \gset
SELECT refuses($$SELECT retention_add_policy('notes', keep_last => 1)$$, 'exists on another table', 'a clash among one''s own is an error');
RESET ROLE;

-- An archive_set that no row could satisfy
CREATE DOMAIN required AS text NOT NULL;
CREATE DOMAIN inherited AS required;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE people (at timestamptz, a text NOT NULL, b required, c inherited, d positive, e varchar(9) NOT NULL, free text);
SELECT refuses(format($$SELECT retention_add_policy('people', time_column => 'at', expire_after => '1 day', archive_set => %L)$$, item),
               'archive_set could not change column "[a-e]" in any row', item)
FROM unnest(ARRAY['a = NULL', 'a = DEFAULT', $$a = nullif('x', 'x')$$, 'a = free || NULL', 'b = NULL', 'b = NULL::required', 'c = NULL',
                  'd = 0', 'e = NULL', '(free, a) = (NULL, NULL)']) item;
SELECT lives_ok($$SELECT retention_add_policy('people', time_column => 'at', expire_after => '1 day',
                                              archive_set => 'a = free, b = '''', d = NULL')$$, 'what some row may satisfy is accepted');
SELECT refuses($$SELECT retention_alter_policy('people', archive_set => 'a = NULL')$$, 'DROP NOT NULL', 'an alter is refused too');
CREATE TABLE visits (at date, address text) PARTITION BY RANGE (at);
CREATE TABLE visits_1 PARTITION OF visits (address NOT NULL) DEFAULT;
PREPARE blank AS SELECT retention_add_policy('visits', expire_after => '1 day', archive_set => 'address = NULL');
SELECT refuses('EXECUTE blank', 'in any row', 'so is NOT NULL on every leaf');
CREATE TABLE visits_2 PARTITION OF visits FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
SELECT lives_ok('EXECUTE blank', 'but not on some');

-- Arguments are read by name: the same code serves a function that has them in the opposite order.
SELECT format('CREATE FUNCTION backwards(relation regclass, %s) RETURNS text LANGUAGE c AS %L, %L',
              string_agg(format('%I %s DEFAULT %s', name, type::regtype, pg_get_function_arg_default(p.oid, place::int)), ', ' ORDER BY place DESC),
              probin, prosrc)
FROM pg_proc p, unnest(proargnames, proargtypes::oid[]) WITH ORDINALITY a (name, type, place)
WHERE proname = 'retention_add_policy' AND place > 1 GROUP BY probin, prosrc \gexec
SELECT backwards('people', name => 'back', time_column => 'at', expire_after => '3 days', batch_rows => 7, paused => true) \gset
SELECT results_eq($$SELECT time_column, expire_after, batch_rows, paused FROM retention_policies WHERE policy = 'back'$$,
                  $$VALUES ('at', interval '3 days', 7, true)$$, 'arguments may stand in any order');
SELECT is_empty($$SELECT unnest(proargnames) FROM pg_proc WHERE proname = 'retention_alter_policy' EXCEPT SELECT 'reset'
                  EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = 'retention_policies'::regclass$$,
                'retention_policies shows every option');

SELECT * FROM finish();
