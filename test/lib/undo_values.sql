-- A table of expired rows whose values depend on settings, on OIDs or on TOAST.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE DOMAIN moods AS mood[];
CREATE TYPE pair AS (at timestamp, share float4);
CREATE TABLE kinds (
    junk int, at timestamptz DEFAULT '2020-02-03 04:05:06.789Z', plain text, padded char(5), flag bool, tiny int2, big int8, single float4,
    double float8, exact numeric, day date, local timestamp(3), clock time, zoned timetz, span interval, cash money, key uuid, raw bytea,
    doc json, parsed jsonb, mood mood, count positive, moods moods, grid float8[], words text[], pair pair, during tstzrange,
    place point, class regclass, twice float8 GENERATED ALWAYS AS (tiny * 2.5) STORED);
ALTER TABLE kinds DROP junk;
INSERT INTO kinds VALUES
    (DEFAULT, 'ä''\', 'a', true, -32768, -9223372036854775808, 0.1, 0.1::float8 + 0.2, 1.500, '0044-03-02 BC', '2020-02-03 04:05:06.007', '24:00',
     '01:02+05:45', '-1 year 2 days -03:00:00.000004', -12.34, gen_random_uuid(), '\x00ff5c', '{"a":  1, "a": 2}', '[1.10]', 'glad', 7,
     '{sad,NULL}', '[2:3][0:0]={{1e-320},{-0}}', '{NULL,"NULL",""}', ('2020-02-03', 1 / 3.0), '[2020-02-03,infinity)', point(1 / 3.0, 2), 'kinds');
INSERT INTO kinds (plain, single, double, exact, day, local, raw) VALUES ('', '-0', 'NaN', 'NaN', 'infinity', '-infinity', '');
INSERT INTO kinds DEFAULT VALUES;
INSERT INTO kinds (plain, raw, words, parsed)
SELECT repeat('long ', 300000), string_agg(sha256(n::text::bytea), ''), array_agg(md5(n::text)), jsonb_object_agg(n, md5(n::text))
FROM generate_series(1, 2000) n;
