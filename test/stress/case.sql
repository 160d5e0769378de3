-- What a random case is: the generator fills these tables, and the model reads them.
-- The case's own tables live in the schema "c", and its policy is on c.main.

CREATE UNLOGGED TABLE stress.spec (
    seed integer,
    aim text,                       -- sweep or leaf: nothing in the case keeps the pass off that path
    -- the table
    layout text,
    primary_key text[],
    unique_key text[],              -- what foreign keys reference; NULL where there can be none
    triggered boolean,              -- it has a row trigger, which changes nothing
    clock text,                     -- a stress.clock; NULL if the policy has no time
    -- the policy
    policy text,                    -- "p", or "c.p" if it is the copy of a template in the schema "t"
    action text,
    dataset_by text[],
    partition_by text[],
    only_where boolean,             -- the condition is the column "active"
    keep_if boolean,                -- the condition is the column "pinned"
    expire_if boolean,              -- the condition is that "pinned" is false, and id is not a multiple of 7
    time_zone text,
    expire_after interval,
    keep_last integer,
    max_total_rows integer,
    shrink_to integer,
    min_dataset_rows integer,
    overrides_from boolean,
    archive_column text,
    archive_value text,
    leaves text,
    undo boolean,
    on_purge boolean,               -- it and its related tables write the ids of their rows to c.seen
    stop_above_percent integer,
    batch_rows integer,
    -- the pass
    as_of timestamptz,
    row_limit integer,
    batched boolean
);

-- A foreign key, a related table, or both.  A table's first link uses the column "ref" or its
-- keys, and a second one, be it a key or related, "extra_ref".
--  "main" may be a child too, and links back by "next".
-- The table "side" has no key: a trigger of its parent deletes its rows, or sets their "ref" to NULL.
CREATE UNLOGGED TABLE stress.link (
    child text,
    parent text,
    child_columns text[],
    parent_columns text[],
    on_delete text,                 -- NULL without a foreign key; for "side", TRIGGER DELETE or TRIGGER SET NULL
    related boolean,
    only_where boolean,
    moved boolean
);

-- A trigger that refuses some rows.  One that vetoes writes each row that it sees to c.log.
CREATE UNLOGGED TABLE stress.refusal (
    relation text,
    kind text,                      -- veto or raise
    condition text
);

CREATE UNLOGGED TABLE stress.hold (relation text, condition text, lapsed boolean, cascades boolean);

CREATE UNLOGGED TABLE stress.override (
    dataset_key jsonb,
    by_call boolean,
    keep_last integer,
    expire_after interval,
    forever boolean,
    unreadable boolean
);

-- The datasets of "main" that another policy keeps forever.
CREATE UNLOGGED TABLE stress.other_forever (dataset_key jsonb);

-- The partitions of a table that is partitioned by time.  A DEFAULT one is not listed.
CREATE UNLOGGED TABLE stress.time_range (name text, lower timestamptz, upper timestamptz);

-- The statements that build the case.
CREATE UNLOGGED TABLE stress.script (line serial, statement text);

-- The ways to store a time.  The generator chooses an instant and writes it down, so the model
-- knows each row's time (the column "moment") and parses nothing.
CREATE TABLE stress.clock (
    name text PRIMARY KEY,
    type text,
    format text,
    span text,                      -- the unit that the stored value is cut to
    pattern text,                   -- for to_char; NULL for epochs and uuids
    per_second numeric,
    undated text[]
);

INSERT INTO stress.clock VALUES
    ('timestamptz', 'timestamptz', NULL, NULL, 'YYYY-MM-DD HH24:MI:SS.USTZH:TZM', NULL, '{0001-01-01Z,1970-01-01Z,1900-01-01}'),
    ('timestamp', 'timestamp', NULL, NULL, 'YYYY-MM-DD HH24:MI:SS.US', NULL, '{0001-01-01,1753-01-01,1970-01-01}'),
    ('date', 'date', NULL, 'day', 'YYYY-MM-DD', NULL, '{1899-12-30,1970-01-01}'),
    ('epoch', 'integer', 'epoch', 'second', NULL, 1, '{0,-5,2147483647}'),
    ('epoch_ms', 'bigint', 'epoch_ms', 'milliseconds', NULL, 1e3, '{0,-1700000000000,1700000000,253402300799000}'),
    ('epoch_us', 'numeric', 'epoch_us', NULL, NULL, 1e6, '{0,NaN,-1,1700000000000000000}'),
    ('epoch_ns', 'bigint', 'epoch_ns', NULL, NULL, 1e9, '{0,-1}'),
    ('numeric epoch', 'numeric', 'epoch', NULL, NULL, 1, '{0,NaN}'),
    ('float epoch', 'float8', 'epoch', 'second', NULL, 1, '{0,NaN,-0.5}'),
    ('text epoch', 'text', 'epoch_ms', 'milliseconds', NULL, 1e3, '{0,"",n/a,17x}'),
    ('number day', 'integer', 'YYYYMMDD', 'day', 'YYYYMMDD', NULL, '{0,19700101,20230231,2023011,20231301}'),
    ('number hour', 'bigint', 'YYYYMMDDHH24', 'hour', 'YYYYMMDDHH24', NULL, '{20230101,2023010125}'),
    ('text day', 'text', 'yyyyMMdd', 'day', 'YYYYMMDD', NULL, '{2023011,20230231,n/a,""}'),
    ('text month', 'varchar(12)', 'YYYY-MM', 'month', 'YYYY-MM', NULL, '{2023-13,2023,2023-01-01}'),
    ('german day', 'char(14)', 'DD.MM.YYYY', 'day', 'DD.MM.YYYY', NULL, '{31.02.2023,2023-01-01}'),
    ('text minute', 'text', 'YYYY/MM/DD HH24:MI', 'minute', 'YYYY/MM/DD HH24:MI', NULL, '{2023/01/01}'),
    ('iso day', 'text', 'iso', 'day', 'YYYY-MM-DD', NULL, '{2023-02-30,yesterday,01/02/2020}'),
    ('iso local', 'text', NULL, NULL, 'YYYY-MM-DD HH24:MI:SS.US', NULL, '{now,"2023-01-01 25:00:00"}'),
    ('iso offset', 'varchar', NULL, NULL, 'YYYY-MM-DD"T"HH24:MI:SS.USTZH:TZM', NULL, '{n/a,"",0001-01-01T00:00:00Z}'),
    ('uuid', 'uuid', 'uuidv7', 'milliseconds', NULL, 1e3, '{00000001-0000-4000-8000-000000000000}');

-- How the instant is stored, and the time that the stored value stands for.  The caller has set
-- TimeZone to the policy's.
CREATE FUNCTION stress.write_time(clock stress.clock, instant timestamptz,
                                  OUT stored text, OUT moment timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    IF clock.pattern IS NULL THEN
        moment := coalesce(date_trunc(clock.span, instant, 'UTC'), instant);
        stored := trim_scale(extract(epoch FROM moment) * clock.per_second);
        IF clock.type = 'uuid' THEN
            stored := (lpad(to_hex(stored::bigint), 12, '0') || '70008000000000000000')::uuid;
        END IF;
        RETURN;
    END IF;
    stored := to_char(instant, clock.pattern);
    moment := CASE
        WHEN clock.pattern LIKE '%TZH%' THEN instant
        WHEN clock.span IS NULL THEN instant::timestamp::timestamptz
        ELSE (date_trunc(clock.span, instant::timestamp) + ('1 ' || clock.span)::interval)::timestamptz
    END;
END $$;

-- The part of a row that the columns name; NULL for no columns.
CREATE FUNCTION stress.key_of(fields jsonb, columns text[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$ SELECT jsonb_object_agg(name, fields -> name) FROM unnest(columns) name $$;
