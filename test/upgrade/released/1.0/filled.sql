--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: Shop; Type: SCHEMA; Schema: -; Owner: alice
--

CREATE SCHEMA "Shop";


ALTER SCHEMA "Shop" OWNER TO alice;

--
-- Name: retention; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS retention WITH SCHEMA public;


--
-- Name: EXTENSION retention; Type: COMMENT; Schema: -; Owner: 
--

COMMENT ON EXTENSION retention IS 'declare how long data lives; the database purges or archives it';


--
-- Name: state; Type: TYPE; Schema: Shop; Owner: alice
--

CREATE TYPE "Shop".state AS ENUM (
    'open',
    'closed'
);


ALTER TYPE "Shop".state OWNER TO alice;

--
-- Name: is_round(integer); Type: FUNCTION; Schema: Shop; Owner: alice
--

CREATE FUNCTION "Shop".is_round(integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (($1 % 10) = 0);


ALTER FUNCTION "Shop".is_round(integer) OWNER TO alice;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: items; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".items (
    order_id integer,
    price numeric
);


ALTER TABLE "Shop".items OWNER TO alice;

--
-- Name: logs; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".logs (
    at date,
    line text
)
PARTITION BY RANGE (at);


ALTER TABLE "Shop".logs OWNER TO alice;

--
-- Name: logs_1; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".logs_1 (
    at date,
    line text
);


ALTER TABLE "Shop".logs_1 OWNER TO alice;

--
-- Name: logs_2; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".logs_2 (
    at date,
    line text
);


ALTER TABLE "Shop".logs_2 OWNER TO alice;

--
-- Name: logs_3; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".logs_3 (
    at date,
    line text
);


ALTER TABLE "Shop".logs_3 OWNER TO alice;

--
-- Name: old_results; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".old_results (
    job text,
    run integer,
    value integer
);


ALTER TABLE "Shop".old_results OWNER TO alice;

--
-- Name: orders; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".orders (
    id integer NOT NULL,
    tenant text,
    state "Shop".state,
    "placedAt" timestamp without time zone
);


ALTER TABLE "Shop".orders OWNER TO alice;

--
-- Name: results; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".results (
    job text,
    run integer,
    value integer
);


ALTER TABLE "Shop".results OWNER TO alice;

--
-- Name: scratch; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".scratch (
    value integer
);


ALTER TABLE "Shop".scratch OWNER TO alice;

--
-- Name: tenants; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".tenants (
    tenant text NOT NULL,
    period interval
);


ALTER TABLE "Shop".tenants OWNER TO alice;

--
-- Name: visits; Type: TABLE; Schema: Shop; Owner: alice
--

CREATE TABLE "Shop".visits (
    day text,
    address text
);


ALTER TABLE "Shop".visits OWNER TO alice;

--
-- Name: logs_1; Type: TABLE ATTACH; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".logs ATTACH PARTITION "Shop".logs_1 FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');


--
-- Name: logs_2; Type: TABLE ATTACH; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".logs ATTACH PARTITION "Shop".logs_2 FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');


--
-- Name: logs_3; Type: TABLE ATTACH; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".logs ATTACH PARTITION "Shop".logs_3 FOR VALUES FROM ('2020-03-01') TO ('2020-04-01');


--
-- Data for Name: items; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".items (order_id, price) FROM stdin;
1	1
2	2
5	5
6	6
9	9
10	10
13	13
14	14
16	16
17	17
18	18
19	19
20	20
21	21
22	22
23	23
24	24
25	25
26	26
27	27
28	28
29	29
30	30
31	31
32	32
33	33
34	34
35	35
36	36
37	37
38	38
39	39
40	40
41	41
42	42
43	43
44	44
45	45
46	46
47	47
48	48
49	49
50	50
51	51
52	52
53	53
54	54
55	55
56	56
57	57
58	58
59	59
60	60
61	61
62	62
63	63
64	64
65	65
66	66
67	67
68	68
69	69
70	70
71	71
72	72
73	73
74	74
75	75
76	76
77	77
78	78
79	79
80	80
81	81
82	82
83	83
84	84
85	85
86	86
87	87
88	88
89	89
90	90
91	91
92	92
93	93
94	94
95	95
96	96
97	97
98	98
99	99
100	100
\.


--
-- Data for Name: logs_1; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".logs_1 (at, line) FROM stdin;
2020-01-01	\N
2020-01-02	\N
2020-01-03	\N
2020-01-04	\N
2020-01-05	\N
2020-01-06	\N
2020-01-07	\N
2020-01-08	\N
2020-01-09	\N
2020-01-10	\N
2020-01-11	\N
2020-01-12	\N
2020-01-13	\N
2020-01-14	\N
2020-01-15	\N
2020-01-16	\N
2020-01-17	\N
2020-01-18	\N
2020-01-19	\N
2020-01-20	\N
2020-01-21	\N
2020-01-22	\N
2020-01-23	\N
2020-01-24	\N
2020-01-25	\N
2020-01-26	\N
2020-01-27	\N
2020-01-28	\N
2020-01-29	\N
2020-01-30	\N
2020-01-31	\N
\.


--
-- Data for Name: logs_2; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".logs_2 (at, line) FROM stdin;
2020-02-01	\N
2020-02-02	\N
2020-02-03	\N
2020-02-04	\N
2020-02-05	\N
2020-02-06	\N
2020-02-07	\N
2020-02-08	\N
2020-02-09	\N
2020-02-10	\N
2020-02-11	\N
2020-02-12	\N
2020-02-13	\N
2020-02-14	\N
2020-02-15	\N
2020-02-16	\N
2020-02-17	\N
2020-02-18	\N
2020-02-19	\N
2020-02-20	\N
2020-02-21	\N
2020-02-22	\N
2020-02-23	\N
2020-02-24	\N
2020-02-25	\N
2020-02-26	\N
2020-02-27	\N
2020-02-28	\N
2020-02-29	\N
\.


--
-- Data for Name: logs_3; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".logs_3 (at, line) FROM stdin;
2020-03-01	\N
2020-03-02	\N
2020-03-03	\N
2020-03-04	\N
2020-03-05	\N
2020-03-06	\N
2020-03-07	\N
2020-03-08	\N
2020-03-09	\N
2020-03-10	\N
2020-03-11	\N
2020-03-12	\N
2020-03-13	\N
2020-03-14	\N
2020-03-15	\N
2020-03-16	\N
2020-03-17	\N
2020-03-18	\N
2020-03-19	\N
2020-03-20	\N
2020-03-21	\N
2020-03-22	\N
2020-03-23	\N
2020-03-24	\N
2020-03-25	\N
2020-03-26	\N
2020-03-27	\N
2020-03-28	\N
2020-03-29	\N
2020-03-30	\N
\.


--
-- Data for Name: old_results; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".old_results (job, run, value) FROM stdin;
a	1	1
a	1	2
a	1	3
\.


--
-- Data for Name: orders; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".orders (id, tenant, state, "placedAt") FROM stdin;
1	t1	closed	2020-01-02 00:00:00
2	t2	closed	2020-01-03 00:00:00
5	t1	closed	2020-01-06 00:00:00
6	t2	closed	2020-01-07 00:00:00
9	t1	closed	2020-01-10 00:00:00
10	t2	closed	2020-01-11 00:00:00
13	t1	closed	2020-01-14 00:00:00
14	t2	closed	2020-01-15 00:00:00
16	t0	closed	2020-01-17 00:00:00
17	t1	closed	2020-01-18 00:00:00
18	t2	closed	2020-01-19 00:00:00
19	t3	closed	2020-01-20 00:00:00
20	t0	closed	2020-01-21 00:00:00
21	t1	closed	2020-01-22 00:00:00
22	t2	closed	2020-01-23 00:00:00
23	t3	closed	2020-01-24 00:00:00
24	t0	closed	2020-01-25 00:00:00
25	t1	closed	2020-01-26 00:00:00
26	t2	closed	2020-01-27 00:00:00
27	t3	closed	2020-01-28 00:00:00
28	t0	closed	2020-01-29 00:00:00
29	t1	closed	2020-01-30 00:00:00
30	t2	closed	2020-01-31 00:00:00
31	t3	closed	2020-02-01 00:00:00
32	t0	closed	2020-02-02 00:00:00
33	t1	closed	2020-02-03 00:00:00
34	t2	closed	2020-02-04 00:00:00
35	t3	closed	2020-02-05 00:00:00
36	t0	closed	2020-02-06 00:00:00
37	t1	closed	2020-02-07 00:00:00
38	t2	closed	2020-02-08 00:00:00
39	t3	closed	2020-02-09 00:00:00
40	t0	closed	2020-02-10 00:00:00
41	t1	closed	2020-02-11 00:00:00
42	t2	closed	2020-02-12 00:00:00
43	t3	closed	2020-02-13 00:00:00
44	t0	closed	2020-02-14 00:00:00
45	t1	closed	2020-02-15 00:00:00
46	t2	closed	2020-02-16 00:00:00
47	t3	closed	2020-02-17 00:00:00
48	t0	closed	2020-02-18 00:00:00
49	t1	closed	2020-02-19 00:00:00
50	t2	closed	2020-02-20 00:00:00
51	t3	closed	2020-02-21 00:00:00
52	t0	closed	2020-02-22 00:00:00
53	t1	closed	2020-02-23 00:00:00
54	t2	closed	2020-02-24 00:00:00
55	t3	closed	2020-02-25 00:00:00
56	t0	closed	2020-02-26 00:00:00
57	t1	closed	2020-02-27 00:00:00
58	t2	closed	2020-02-28 00:00:00
59	t3	closed	2020-02-29 00:00:00
60	t0	closed	2020-03-01 00:00:00
61	t1	closed	2020-03-02 00:00:00
62	t2	closed	2020-03-03 00:00:00
63	t3	closed	2020-03-04 00:00:00
64	t0	closed	2020-03-05 00:00:00
65	t1	closed	2020-03-06 00:00:00
66	t2	closed	2020-03-07 00:00:00
67	t3	closed	2020-03-08 00:00:00
68	t0	closed	2020-03-09 00:00:00
69	t1	closed	2020-03-10 00:00:00
70	t2	closed	2020-03-11 00:00:00
71	t3	closed	2020-03-12 00:00:00
72	t0	closed	2020-03-13 00:00:00
73	t1	closed	2020-03-14 00:00:00
74	t2	closed	2020-03-15 00:00:00
75	t3	closed	2020-03-16 00:00:00
76	t0	closed	2020-03-17 00:00:00
77	t1	closed	2020-03-18 00:00:00
78	t2	closed	2020-03-19 00:00:00
79	t3	closed	2020-03-20 00:00:00
80	t0	closed	2020-03-21 00:00:00
81	t1	closed	2020-03-22 00:00:00
82	t2	closed	2020-03-23 00:00:00
83	t3	closed	2020-03-24 00:00:00
84	t0	closed	2020-03-25 00:00:00
85	t1	closed	2020-03-26 00:00:00
86	t2	closed	2020-03-27 00:00:00
87	t3	closed	2020-03-28 00:00:00
88	t0	closed	2020-03-29 00:00:00
89	t1	closed	2020-03-30 00:00:00
90	t2	closed	2020-03-31 00:00:00
91	t3	closed	2020-04-01 00:00:00
92	t0	closed	2020-04-02 00:00:00
93	t1	closed	2020-04-03 00:00:00
94	t2	closed	2020-04-04 00:00:00
95	t3	closed	2020-04-05 00:00:00
96	t0	closed	2020-04-06 00:00:00
97	t1	closed	2020-04-07 00:00:00
98	t2	closed	2020-04-08 00:00:00
99	t3	closed	2020-04-09 00:00:00
100	t0	closed	2020-04-10 00:00:00
\.


--
-- Data for Name: results; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".results (job, run, value) FROM stdin;
b	1	1
b	1	2
b	1	3
a	2	1
a	2	2
a	2	3
b	2	1
b	2	2
b	2	3
a	3	1
a	3	2
a	3	3
b	3	1
b	3	2
b	3	3
a	4	1
a	4	2
a	4	3
b	4	1
b	4	2
b	4	3
a	5	1
a	5	2
a	5	3
b	5	1
b	5	2
b	5	3
\.


--
-- Data for Name: scratch; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".scratch (value) FROM stdin;
\.


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".tenants (tenant, period) FROM stdin;
t1	100 years
\.


--
-- Data for Name: visits; Type: TABLE DATA; Schema: Shop; Owner: alice
--

COPY "Shop".visits (day, address) FROM stdin;
20200110	a10
20200111	a11
20200112	a12
20200113	a13
20200114	a14
20200115	a15
20200116	a16
20200117	a17
20200118	a18
20200119	a19
\.


--
-- Data for Name: audit; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.audit (pass_id, unit, relation, at, policy, owner, action, reason, dataset_key, partition_key, target, row_count, run_by, detail) FROM stdin;
1	0	"Shop".orders	2026-12-29 16:00:00.247142+00	orders	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".orders', dataset_by => 'tenant', only_where => 'state = ''closed'' AND extract(year FROM orders."placedAt") > 2000', time_column => 'placedAt', time_zone => 'Asia/Tokyo', expire_after => '30 days', keep_if => 'is_round(id)', overrides_from => 'SELECT tenant, period AS expire_after FROM tenants', name => 'orders', search_path => '"Shop", public');
2	0	"Shop".orders	2026-12-29 16:00:00.253946+00	orders	alice	policy	related table added	\N	\N	\N	0	alice	SELECT public.retention_add_related('orders', '"Shop".items', join_on => 'order_id = id');
3	0	"Shop".orders	2026-12-29 16:00:00.257594+00	orders	alice	policy	override set	\N	\N	\N	0	alice	SELECT public.retention_set_override('orders', '{"tenant": "t2"}', forever => true);
4	0	"Shop".orders	2026-12-29 16:00:00.258961+00	\N	alice	hold	lawsuit	\N	\N	\N	0	alice	hold 1 on rows where id BETWEEN 90 AND 95 AND lower(tenant) IN (SELECT 't3')
5	0	"Shop".items	2026-12-29 16:00:00.259435+00	\N	alice	hold	tax	\N	\N	\N	0	alice	hold 2 on rows where price > 98
6	0	"Shop".orders	2026-12-29 16:00:00.259816+00	\N	alice	hold	settled	\N	\N	\N	0	alice	hold 3 on the whole table
7	0	"Shop".orders	2026-12-29 16:00:00.260141+00	\N	alice	release	settled	\N	\N	\N	0	alice	hold 3 on the whole table
8	0	"Shop".results	2026-12-29 16:00:00.264374+00	results	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".results', partition_by => 'run', dataset_by => 'job', time_zone => 'Asia/Tokyo', keep_last => 2, move_to => '"Shop".old_results', name => 'results');
9	0	"Shop".logs	2026-12-29 16:00:00.272218+00	logs	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".logs', time_zone => 'Asia/Tokyo', expire_after => '1 year', after_write => true, name => 'logs');
10	0	"Shop".logs_2	2026-12-29 16:00:00.273835+00	\N	alice	hold	inquiry	\N	\N	\N	0	alice	hold 4 on the whole table
11	0	"Shop".visits	2026-12-29 16:00:00.276862+00	blank	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".visits', time_column => 'day', time_format => 'YYYYMMDD', time_zone => 'Asia/Tokyo', expire_after => '7 days', archive_set => 'address = NULL', name => 'blank', search_path => '"Shop", public');
12	0	"Shop".visits	2026-12-29 16:00:00.278391+00	resting	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".visits', time_column => 'day', time_format => 'YYYYMMDD', time_zone => 'Asia/Tokyo', expire_after => '7 days', name => 'resting', paused => true);
13	0	"Shop".scratch	2026-12-29 16:00:00.28082+00	Shop.scratch_ttl	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_alter_policy(public.retention_drop_table_after('"Shop".scratch', '100 years'), time_zone => 'Asia/Tokyo');
14	0	"Shop".dropped	2026-12-29 16:00:00.283977+00	dropped	alice	policy	added	\N	\N	\N	0	alice	SELECT public.retention_add_policy('"Shop".dropped', time_column => 'at', time_zone => 'Asia/Tokyo', expire_after => '1 day', name => 'dropped');
15	0	"Shop".dropped	2026-12-29 16:00:00.286319+00	dropped	alice	purge	expire_after	\N	\N	\N	1	alice	\N
16	0	"Shop".dropped	2026-12-29 16:00:00.288233+00	\N	alice	hold	forgotten	\N	\N	\N	0	alice	hold 5 on the whole table
17	0	"Shop".dropped	2026-12-29 16:00:00.28904+00	dropped	alice	policy	removed	\N	\N	\N	0	alice	its table was dropped
18	0	"Shop".orders	2026-12-29 16:00:00.296244+00	orders	alice	purge	expire_after	\N	\N	\N	7	alice	\N
18	0	"Shop".items	2026-12-29 16:00:00.296269+00	orders	alice	purge	expire_after	\N	\N	\N	7	alice	\N
19	1	"Shop".results	2026-12-29 16:00:00.299119+00	results	alice	move	not kept	{"job": "a"}	{"run": 1}	"\\"Shop\\".old_results"	3	alice	\N
\.


--
-- Data for Name: clock; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.clock (policy, relation, started_at, from_schema) FROM stdin;
Shop.scratch_ttl	"Shop".scratch	2026-12-29 16:00:00.280839+00	f
\.


--
-- Data for Name: creation; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.creation (relation, created_at) FROM stdin;
"Shop".tenants	2026-12-29 16:00:00.232003+00
"Shop".orders	2026-12-29 16:00:00.234805+00
"Shop".items	2026-12-29 16:00:00.238814+00
"Shop".results	2026-12-29 16:00:00.261256+00
"Shop".old_results	2026-12-29 16:00:00.262194+00
"Shop".logs	2026-12-29 16:00:00.266364+00
"Shop".logs_1	2026-12-29 16:00:00.267421+00
"Shop".logs_2	2026-12-29 16:00:00.268441+00
"Shop".logs_3	2026-12-29 16:00:00.26937+00
"Shop".visits	2026-12-29 16:00:00.274961+00
"Shop".scratch	2026-12-29 16:00:00.279506+00
\.


--
-- Data for Name: hold; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.hold (id, relation, reason, condition, until, owner, search_path, time_zone, table_name, placed_by, placed_at, released_at) FROM stdin;
1	"Shop".orders	lawsuit	id BETWEEN 90 AND 95 AND lower(tenant) IN (SELECT 't3')	\N	alice	"Shop", public	Asia/Tokyo	orders	alice	2026-12-29 16:00:00.258405+00	\N
2	"Shop".items	tax	price > 98	2199-12-31 15:00:00+00	alice	"Shop", public	Asia/Tokyo	items	alice	2026-12-29 16:00:00.25932+00	\N
3	"Shop".orders	settled	\N	\N	alice	"Shop", public	Asia/Tokyo	orders	alice	2026-12-29 16:00:00.259696+00	2026-12-29 16:00:00.260102+00
4	"Shop".logs_2	inquiry	\N	\N	alice	"Shop", public	Asia/Tokyo	logs_2	alice	2026-12-29 16:00:00.273703+00	\N
\.


--
-- Data for Name: ingest; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.ingest (id, policy, dataset_key, last_run, audit_read_to, marks) FROM stdin;
\.


--
-- Data for Name: mask; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.mask (id, relation, member_column, member, policy, state, row_count, checksum, masked_at) FROM stdin;
\.


--
-- Data for Name: overlap; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.overlap (id, relation) FROM stdin;
\.


--
-- Data for Name: overlap_source; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.overlap_source (overlap, "position", relation, member_column) FROM stdin;
\.


--
-- Data for Name: override; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.override (id, policy, dataset_key, keep_last, expire_after, forever) FROM stdin;
1	orders	{"tenant": "t2"}	\N	\N	t
\.


--
-- Data for Name: pass; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.pass (id, policy, owner, started_at, finished_at, as_of, status, partition_count, row_count, related_count, skipped_count, batch_count, detail, pid, phase, rows_estimated) FROM stdin;
15	dropped	alice	2026-12-29 16:00:00.284938+00	2026-12-29 16:00:00.28729+00	2026-12-29 16:00:00.284935+00	done	0	1	0	0	1	\N	22341	\N	850
18	orders	alice	2026-12-29 16:00:00.292482+00	2026-12-29 16:00:00.296583+00	2020-02-14 15:00:00+00	done	0	7	7	0	1	\N	22341	\N	7
19	results	alice	2026-12-29 16:00:00.297156+00	2026-12-29 16:00:00.299353+00	2026-12-29 16:00:00.297154+00	more	1	3	0	0	1	row_limit was reached	22341	\N	18
\.


--
-- Data for Name: policy; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.policy (name, relation, owner, action, paused, created_at, revision, search_path, table_name, ttl, keep_parent, partition_by, dataset_by, only_where, time_column, time_format, time_zone, by_arrival, expire_after, max_total_rows, shrink_to, min_dataset_rows, export_only, keep_last, keep_if, overrides_from, archive_set, move_to, leaves, stop_above_percent, mask_first, run_every, manual, after_write, batch_rows, rows_per_second, workers, artifact_type) FROM stdin;
logs	"Shop".logs	alice	purge	f	2026-12-29 16:00:00.269996+00	0	"Shop", public	logs	\N	f	\N	\N	\N	\N	\N	Asia/Tokyo	\N	1 year	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	t	\N	\N	\N	\N
orders	"Shop".orders	alice	purge	f	2026-12-29 16:00:00.241397+00	2	"Shop", public	orders	\N	f	\N	tenant	state = 'closed' AND extract(year FROM orders."placedAt") > 2000	placedAt	\N	Asia/Tokyo	\N	30 days	\N	\N	\N	\N	\N	is_round(id)	SELECT tenant, period AS expire_after FROM tenants	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
results	"Shop".results	alice	move	f	2026-12-29 16:00:00.262678+00	0	"Shop", public	results	\N	f	run	job	\N	\N	\N	Asia/Tokyo	\N	\N	\N	\N	\N	\N	2	\N	\N	\N	"Shop".old_results	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
resting	"Shop".visits	alice	purge	t	2026-12-29 16:00:00.277191+00	0	"Shop", public	visits	\N	f	\N	\N	\N	day	YYYYMMDD	Asia/Tokyo	\N	7 days	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
blank	"Shop".visits	alice	archive	f	2026-12-29 16:00:00.275426+00	0	"Shop", public	visits	\N	f	\N	\N	\N	day	YYYYMMDD	Asia/Tokyo	\N	7 days	\N	\N	\N	\N	\N	\N	\N	address = NULL	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
Shop.scratch_ttl	"Shop".scratch	alice	drop	f	2026-12-29 16:00:00.280256+00	1	"Shop", public	scratch	100 years	f	\N	\N	\N	\N	\N	Asia/Tokyo	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
\.


--
-- Data for Name: query_node; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.query_node (relation, member_column, server, source) FROM stdin;
\.


--
-- Data for Name: received_mask; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.received_mask (id, relation, member_column, member, masked_at) FROM stdin;
\.


--
-- Data for Name: related; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.related (policy, relation, "position", via, columns, parent_columns, only_where, table_name, move_to, discard) FROM stdin;
orders	"Shop".items	1	\N	{order_id}	{id}	\N	items	\N	f
\.


--
-- Data for Name: route; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.route (id, overlap, member, source) FROM stdin;
\.


--
-- Data for Name: run; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.run (id, policy, dataset_key, partition_key, at, recorded, exported, partly_purged, verdict_reason, verdict_checksum) FROM stdin;
2	results	{"job": "a"}	{"run": 5}	2026-12-29 16:00:00.264635+00	t	f	f	\N	\N
\.


--
-- Data for Name: schema_ttl; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.schema_ttl (schema, ttl, set_at) FROM stdin;
\.


--
-- Data for Name: sound_hold; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.sound_hold (hold_id) FROM stdin;
1
2
4
\.


--
-- Data for Name: sound_policy; Type: TABLE DATA; Schema: _retention; Owner: postgres
--

COPY _retention.sound_policy (policy) FROM stdin;
orders
results
logs
blank
resting
Shop.scratch_ttl
\.


--
-- Name: entry_id; Type: SEQUENCE SET; Schema: _retention; Owner: postgres
--

SELECT pg_catalog.setval('_retention.entry_id', 2, true);


--
-- Name: hold_id; Type: SEQUENCE SET; Schema: _retention; Owner: postgres
--

SELECT pg_catalog.setval('_retention.hold_id', 5, true);


--
-- Name: mask_generation; Type: SEQUENCE SET; Schema: _retention; Owner: postgres
--

SELECT pg_catalog.setval('_retention.mask_generation', 1, false);


--
-- Name: pass_id; Type: SEQUENCE SET; Schema: _retention; Owner: postgres
--

SELECT pg_catalog.setval('_retention.pass_id', 19, true);


--
-- Name: orders orders_pkey; Type: CONSTRAINT; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


--
-- Name: tenants tenants_pkey; Type: CONSTRAINT; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (tenant);


--
-- Name: logs retention_after_write; Type: TRIGGER; Schema: Shop; Owner: alice
--

CREATE TRIGGER retention_after_write BEFORE INSERT OR DELETE OR UPDATE ON "Shop".logs FOR EACH STATEMENT EXECUTE FUNCTION _retention.after_write();
ALTER TRIGGER retention_after_write ON "Shop".logs DEPENDS ON EXTENSION retention;

ALTER TABLE "Shop".logs ENABLE ALWAYS TRIGGER retention_after_write;


--
-- Name: logs_1 retention_after_write; Type: TRIGGER; Schema: Shop; Owner: alice
--

CREATE TRIGGER retention_after_write BEFORE INSERT OR DELETE OR UPDATE ON "Shop".logs_1 FOR EACH STATEMENT EXECUTE FUNCTION _retention.after_write();
ALTER TRIGGER retention_after_write ON "Shop".logs_1 DEPENDS ON EXTENSION retention;

ALTER TABLE "Shop".logs_1 ENABLE ALWAYS TRIGGER retention_after_write;


--
-- Name: logs_2 retention_after_write; Type: TRIGGER; Schema: Shop; Owner: alice
--

CREATE TRIGGER retention_after_write BEFORE INSERT OR DELETE OR UPDATE ON "Shop".logs_2 FOR EACH STATEMENT EXECUTE FUNCTION _retention.after_write();
ALTER TRIGGER retention_after_write ON "Shop".logs_2 DEPENDS ON EXTENSION retention;

ALTER TABLE "Shop".logs_2 ENABLE ALWAYS TRIGGER retention_after_write;


--
-- Name: logs_3 retention_after_write; Type: TRIGGER; Schema: Shop; Owner: alice
--

CREATE TRIGGER retention_after_write BEFORE INSERT OR DELETE OR UPDATE ON "Shop".logs_3 FOR EACH STATEMENT EXECUTE FUNCTION _retention.after_write();
ALTER TRIGGER retention_after_write ON "Shop".logs_3 DEPENDS ON EXTENSION retention;

ALTER TABLE "Shop".logs_3 ENABLE ALWAYS TRIGGER retention_after_write;


--
-- Name: items items_order_id_fkey; Type: FK CONSTRAINT; Schema: Shop; Owner: alice
--

ALTER TABLE ONLY "Shop".items
    ADD CONSTRAINT items_order_id_fkey FOREIGN KEY (order_id) REFERENCES "Shop".orders(id);


--
-- PostgreSQL database dump complete
--


