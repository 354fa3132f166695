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

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: alembic_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: awaited_tracebacks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.awaited_tracebacks (
    key text NOT NULL,
    thread_id text NOT NULL,
    incident_id text NOT NULL,
    context text NOT NULL,
    since double precision NOT NULL,
    shown text
);


--
-- Name: events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events (
    id integer NOT NULL,
    incident_id text NOT NULL,
    "time" double precision NOT NULL,
    type text NOT NULL,
    by text NOT NULL,
    data text NOT NULL,
    pending boolean NOT NULL
);


--
-- Name: events_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.events_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: events_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;


--
-- Name: incidents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.incidents (
    id text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    run_id text NOT NULL,
    problem_id text NOT NULL,
    severity text NOT NULL,
    status text NOT NULL,
    detail text NOT NULL,
    url text NOT NULL,
    labels text NOT NULL,
    details text NOT NULL,
    impact text NOT NULL,
    cause text,
    sequel_to text,
    acknowledged_by text,
    snoozed_by text,
    recovered_by text,
    error text,
    stage integer NOT NULL,
    failed_runs integer NOT NULL,
    at_first_sight boolean NOT NULL,
    flapping boolean NOT NULL,
    escalated boolean NOT NULL,
    interrupted boolean NOT NULL,
    opened double precision NOT NULL,
    status_since double precision NOT NULL,
    closed double precision,
    unexplained_since double precision,
    absent_since double precision,
    snoozed_until double precision,
    unanswered_since double precision
);


--
-- Name: members; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.members (
    id integer NOT NULL,
    thread_id text NOT NULL,
    incident_id text NOT NULL,
    role text NOT NULL,
    moved boolean NOT NULL,
    silenced boolean NOT NULL,
    owed text,
    mentioned text,
    mentioned_at double precision
);


--
-- Name: members_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.members_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: members_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.members_id_seq OWNED BY public.members.id;


--
-- Name: messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.messages (
    id integer NOT NULL,
    key text NOT NULL,
    thread text NOT NULL,
    mentions boolean NOT NULL,
    revision integer NOT NULL,
    changed_at double precision NOT NULL,
    waiting_since double precision,
    given_up_at double precision,
    nonce text NOT NULL,
    first_tried_revision integer,
    destination text,
    remote_id text,
    refusals integer NOT NULL,
    reposted boolean NOT NULL,
    text text NOT NULL,
    route text DEFAULT ''::text NOT NULL,
    first_text text
);


--
-- Name: messages_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.messages_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: messages_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.messages_id_seq OWNED BY public.messages.id;


--
-- Name: metric_days; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.metric_days (
    day text NOT NULL,
    project text NOT NULL,
    outcomes text NOT NULL,
    on_time integer NOT NULL,
    late integer NOT NULL,
    unknown integer NOT NULL
);


--
-- Name: records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.records (
    kind text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);


--
-- Name: seen_failures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.seen_failures (
    dag_id text NOT NULL,
    run_id text NOT NULL,
    tries text NOT NULL,
    run_started double precision,
    first_seen double precision NOT NULL
);


--
-- Name: silences; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.silences (
    id integer NOT NULL,
    match text NOT NULL,
    by text NOT NULL,
    reason text NOT NULL,
    starts double precision NOT NULL,
    ends double precision NOT NULL
);


--
-- Name: silences_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.silences_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: silences_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.silences_id_seq OWNED BY public.silences.id;


--
-- Name: threads; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.threads (
    id text NOT NULL,
    route text NOT NULL,
    shape text NOT NULL,
    topic text NOT NULL,
    on_duty text NOT NULL,
    shown text NOT NULL,
    opened double precision NOT NULL,
    closed double precision,
    mentioned_at double precision,
    mentioned text,
    replies integer NOT NULL,
    untold integer NOT NULL,
    replied_at double precision NOT NULL
);


--
-- Name: tracebacks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tracebacks (
    key text NOT NULL,
    received double precision NOT NULL,
    trace text NOT NULL
);


--
-- Name: events id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);


--
-- Name: members id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members ALTER COLUMN id SET DEFAULT nextval('public.members_id_seq'::regclass);


--
-- Name: messages id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.messages ALTER COLUMN id SET DEFAULT nextval('public.messages_id_seq'::regclass);


--
-- Name: silences id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.silences ALTER COLUMN id SET DEFAULT nextval('public.silences_id_seq'::regclass);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.alembic_version (version_num) FROM stdin;
2
\.


--
-- Data for Name: awaited_tracebacks; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.awaited_tracebacks (key, thread_id, incident_id, context, since, shown) FROM stdin;
incident-1793786465-3	incident-1793786465-2	incident-1793786460-1	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["history", "scheduled__2026-11-04T10:00:00+00:00", "validate", -1, 1, "2026-11-04T10:00:00+00:00", null, 0], "item": {"name": "history", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:00:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793786465	\N
incident-1793787005-7	incident-1793787005-6	incident-1793787000-5	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["escalated", "scheduled__2026-11-04T10:09:00+00:00", "validate", -1, 1, "2026-11-04T10:09:00+00:00", null, 0], "item": {"name": "escalated", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:09:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793787005	\N
incident-1793787065-10	incident-1793787065-9	incident-1793787060-8	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["taken", "scheduled__2026-11-04T10:10:00+00:00", "validate", -1, 1, "2026-11-04T10:10:00+00:00", null, 0], "item": {"name": "taken", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:10:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793787065	\N
incident-1793787125-13	incident-1793787125-12	incident-1793787120-11	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["snoozed", "scheduled__2026-11-04T10:11:00+00:00", "validate", -1, 1, "2026-11-04T10:11:00+00:00", null, 0], "item": {"name": "snoozed", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:11:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793787125	\N
incident-1793787485-19	incident-1793787485-18	incident-1793787480-16	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["ingest", "scheduled__2026-11-04T10:17:00+00:00", "validate", -1, 1, "2026-11-04T10:17:00+00:00", null, 0], "item": {"name": "ingest", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:17:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793787485	\N
incident-1793787605-26	incident-1793787605-25	incident-1793787600-23	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["report_daily", "scheduled__2026-11-04T10:19:00+00:00", "validate", -1, 1, "2026-11-04T10:19:00+00:00", null, 0], "item": {"name": "report_daily", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:19:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793787605	\N
incident-1793788325-47	incident-1793788325-46	incident-1793788320-45	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm7", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm7", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-48	incident-1793788325-46	incident-1793788320-38	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm0", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm0", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-49	incident-1793788325-46	incident-1793788320-40	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm2", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm2", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-50	incident-1793788325-46	incident-1793788320-41	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm3", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm3", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-51	incident-1793788325-46	incident-1793788320-42	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm4", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm4", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-52	incident-1793788325-46	incident-1793788320-43	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm5", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm5", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-53	incident-1793788325-46	incident-1793788320-44	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm6", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm6", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788325-54	incident-1793788325-46	incident-1793788320-39	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["storm1", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "item": {"name": "storm1", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788325	\N
incident-1793788685-57	incident-1793788685-56	incident-1793788680-55	{"again": false, "same_run": false, "after_clearing": false, "superseded": false, "others": 0, "attempt": ["unsent", "scheduled__2026-11-04T10:37:00+00:00", "validate", -1, 1, "2026-11-04T10:37:00+00:00", null, 0], "item": {"name": "unsent", "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "run_id": "scheduled__2026-11-04T10:37:00+00:00", "run_state": "failed", "url": "https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00/tasks/validate?try_number=1"}}	1793788685	\N
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.events (id, incident_id, "time", type, by, data, pending) FROM stdin;
1	incident-1793786460-1	1793786460	opened		{}	f
2	incident-1793786460-1	1793786460	failed		{"failures": [["scheduled__2026-11-04T10:00:00+00:00", "validate"]], "attempt": ["history", "scheduled__2026-11-04T10:00:00+00:00", "validate", -1, 1, "2026-11-04T10:00:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
3	incident-1793786460-1	1793786465	mentioned	U0123	{"thread": "incident-1793786465-2"}	f
4	incident-1793786460-1	1793786580	status		{"status": "over", "relapse": false}	f
5	incident-1793787000-5	1793787000	opened		{}	f
6	incident-1793787000-5	1793787000	failed		{"failures": [["scheduled__2026-11-04T10:09:00+00:00", "validate"]], "attempt": ["escalated", "scheduled__2026-11-04T10:09:00+00:00", "validate", -1, 1, "2026-11-04T10:09:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
7	incident-1793787000-5	1793787005	mentioned	U0123	{"thread": "incident-1793787005-6"}	f
8	incident-1793787060-8	1793787060	opened		{}	f
9	incident-1793787060-8	1793787060	failed		{"failures": [["scheduled__2026-11-04T10:10:00+00:00", "validate"]], "attempt": ["taken", "scheduled__2026-11-04T10:10:00+00:00", "validate", -1, 1, "2026-11-04T10:10:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
10	incident-1793787060-8	1793787065	mentioned	U0123	{"thread": "incident-1793787065-9"}	f
11	incident-1793787120-11	1793787120	opened		{}	f
12	incident-1793787120-11	1793787120	failed		{"failures": [["scheduled__2026-11-04T10:11:00+00:00", "validate"]], "attempt": ["snoozed", "scheduled__2026-11-04T10:11:00+00:00", "validate", -1, 1, "2026-11-04T10:11:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
13	incident-1793787120-11	1793787125	mentioned	U0123	{"thread": "incident-1793787125-12"}	f
14	incident-1793787060-8	1793787180	acknowledged	duty-a	{}	f
15	incident-1793787120-11	1793787180	snoozed	U0123	{"until": 1793790780.0}	f
20	incident-1793787480-16	1793787485	mentioned	U0123	{"thread": "incident-1793787485-18"}	f
16	incident-1793787480-16	1793787480	opened		{}	f
17	incident-1793787480-16	1793787480	failed		{"failures": [["scheduled__2026-11-04T10:17:00+00:00", "validate"]], "attempt": ["ingest", "scheduled__2026-11-04T10:17:00+00:00", "validate", -1, 1, "2026-11-04T10:17:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
18	incident-1793787480-17	1793787480	opened		{}	f
19	incident-1793787480-17	1793787480	failed		{"failures": [["scheduled__2026-11-04T10:17:00+00:00", "wait"]], "attempt": ["mart", "scheduled__2026-11-04T10:17:00+00:00", "wait", -1, 1, "2026-11-04T10:17:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
21	incident-1793787540-20	1793787540	opened		{}	f
22	incident-1793787540-20	1793787540	mentioned	U0123	{"thread": "incident-1793787540-21"}	f
23	incident-1793787600-22	1793787600	opened		{}	f
24	incident-1793787600-22	1793787600	failed		{"failures": [["scheduled__2026-11-04T10:19:00+00:00", "validate"]], "attempt": ["legacy", "scheduled__2026-11-04T10:19:00+00:00", "validate", -1, 1, "2026-11-04T10:19:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
25	incident-1793787600-23	1793787600	opened		{}	f
26	incident-1793787600-23	1793787600	failed		{"failures": [["scheduled__2026-11-04T10:19:00+00:00", "validate"]], "attempt": ["report_daily", "scheduled__2026-11-04T10:19:00+00:00", "validate", -1, 1, "2026-11-04T10:19:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
27	incident-1793787600-24	1793787600	opened		{}	f
28	incident-1793787600-24	1793787600	failed		{"failures": [["scheduled__2026-11-04T10:19:00+00:00", "wait"]], "attempt": ["payments", "scheduled__2026-11-04T10:19:00+00:00", "wait", -1, 1, "2026-11-04T10:19:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
29	incident-1793787660-27	1793787660	opened		{}	f
30	incident-1793787480-16	1793787660	status		{"status": "over", "relapse": false}	f
39	incident-1793787000-5	1793787965	escalated	U0456	{"thread": "incident-1793787005-6"}	f
40	incident-1793787960-29	1793787965	mentioned	U0123	{"thread": "incident-1793787965-33"}	f
41	incident-1793787960-30	1793787965	mentioned	U0123	{"thread": "incident-1793787965-34"}	f
42	incident-1793787960-31	1793787965	mentioned	U0123	{"thread": "incident-1793787965-34"}	f
31	incident-1793787960-29	1793787960	opened		{}	f
32	incident-1793787960-29	1793787960	failed		{"failures": [["scheduled__2026-11-04T10:25:00+00:00", "validate"]], "attempt": ["orders", "scheduled__2026-11-04T10:25:00+00:00", "validate", -1, 1, "2026-11-04T10:25:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
33	incident-1793787960-30	1793787960	opened		{}	f
34	incident-1793787960-30	1793787960	failed		{"failures": [["scheduled__2026-11-04T10:25:00+00:00", "validate"]], "attempt": ["load_a", "scheduled__2026-11-04T10:25:00+00:00", "validate", -1, 1, "2026-11-04T10:25:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
35	incident-1793787960-31	1793787960	opened		{}	f
36	incident-1793787960-31	1793787960	failed		{"failures": [["scheduled__2026-11-04T10:25:00+00:00", "validate"]], "attempt": ["load_b", "scheduled__2026-11-04T10:25:00+00:00", "validate", -1, 1, "2026-11-04T10:25:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
37	incident-1793787960-32	1793787960	opened		{}	f
38	incident-1793787960-32	1793787960	failed		{"failures": [["scheduled__2026-11-04T10:25:00+00:00", "wait"]], "attempt": ["sales", "scheduled__2026-11-04T10:25:00+00:00", "wait", -1, 1, "2026-11-04T10:25:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
59	incident-1793788320-45	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
60	incident-1793788320-38	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
61	incident-1793788320-40	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
62	incident-1793788320-41	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
63	incident-1793788320-42	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
64	incident-1793788320-43	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
65	incident-1793788320-44	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
66	incident-1793788320-39	1793788325	mentioned	U0123	{"thread": "incident-1793788325-46"}	f
43	incident-1793788320-38	1793788320	opened		{}	f
44	incident-1793788320-38	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm0", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
45	incident-1793788320-39	1793788320	opened		{}	f
46	incident-1793788320-39	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm1", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
47	incident-1793788320-40	1793788320	opened		{}	f
48	incident-1793788320-40	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm2", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
49	incident-1793788320-41	1793788320	opened		{}	f
51	incident-1793788320-42	1793788320	opened		{}	f
50	incident-1793788320-41	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm3", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
52	incident-1793788320-42	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm4", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
53	incident-1793788320-43	1793788320	opened		{}	f
54	incident-1793788320-43	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm5", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
55	incident-1793788320-44	1793788320	opened		{}	f
56	incident-1793788320-44	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm6", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
57	incident-1793788320-45	1793788320	opened		{}	f
58	incident-1793788320-45	1793788320	failed		{"failures": [["scheduled__2026-11-04T10:31:00+00:00", "validate"]], "attempt": ["storm7", "scheduled__2026-11-04T10:31:00+00:00", "validate", -1, 1, "2026-11-04T10:31:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
67	incident-1793788680-55	1793788680	opened		{}	f
68	incident-1793788680-55	1793788680	failed		{"failures": [["scheduled__2026-11-04T10:37:00+00:00", "validate"]], "attempt": ["unsent", "scheduled__2026-11-04T10:37:00+00:00", "validate", -1, 1, "2026-11-04T10:37:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	f
69	incident-1793788680-55	1793788685	mentioned	U0123	{"thread": "incident-1793788685-56"}	f
70	incident-1793788740-58	1793788740	opened		{}	t
71	incident-1793788740-58	1793788740	failed		{"failures": [["scheduled__2026-11-04T10:38:00+00:00", "validate"]], "attempt": ["waiting", "scheduled__2026-11-04T10:38:00+00:00", "validate", -1, 1, "2026-11-04T10:38:00+00:00", null, 0], "again": false, "same_run": false, "after_clearing": false, "resumed": false, "superseded": false, "others": 0}	t
\.


--
-- Data for Name: incidents; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.incidents (id, kind, subject, run_id, problem_id, severity, status, detail, url, labels, details, impact, cause, sequel_to, acknowledged_by, snoozed_by, recovered_by, error, stage, failed_runs, at_first_sight, flapping, escalated, interrupted, opened, status_since, closed, unexplained_since, absent_since, snoozed_until, unanswered_since) FROM stdin;
incident-1793787000-5	failing	escalated		failing:escalated	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "escalated", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:09:00+00:00", "run_state": "failed", "due": 1793786940.0, "time": 1793786970.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:09:00+00:00", "url": "https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	t	f	1793787000	1793787000	\N	\N	\N	\N	1793787005
incident-1793787060-8	failing	taken		failing:taken	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "taken", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:10:00+00:00", "run_state": "failed", "due": 1793787000.0, "time": 1793787030.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:10:00+00:00", "url": "https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	duty-a	\N	\N	\N	0	1	f	f	f	f	1793787060	1793787060	\N	\N	\N	\N	\N
incident-1793786460-1	failing	history		failing:history	page	over	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "history", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:00:00+00:00", "run_state": "failed", "due": 1793786400.0, "time": 1793786430.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:00:00+00:00", "url": "https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	scheduled__2026-11-04T10:00:00+00:00	\N	0	1	f	f	f	t	1793786460	1793786580	1793786580	\N	\N	\N	\N
incident-1793787120-11	failing	snoozed		failing:snoozed	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "snoozed", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:11:00+00:00", "run_state": "failed", "due": 1793787060.0, "time": 1793787090.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:11:00+00:00", "url": "https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	U0123	\N	\N	0	1	f	f	f	f	1793787120	1793787120	\N	\N	\N	1793790780	\N
incident-1793787540-20	stale metric	shop / revenue		stale_metric:shop / revenue	notice	open	late by 10 min		{"dag": "", "owners": [], "tags": [], "project": "shop"}	{"metric": "revenue", "latest": null}	{}	\N	\N	\N	\N	\N	\N	1	0	f	f	f	f	1793787540	1793787540	\N	\N	\N	\N	\N
incident-1793787480-17	failing	mart		failing:mart	page	open	wait failed, blocking 1 task; one-off	https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/wait?try_number=1	{"dag": "mart", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:17:00+00:00", "run_state": "failed", "due": 1793787420.0, "time": 1793787470.0, "causes": [{"id": "wait", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["build"], "blocked_count": 1, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:17:00+00:00", "url": "https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/wait?try_number=1"}	{}	incident-1793787660-27	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787480	1793787480	\N	\N	\N	\N	\N
incident-1793787600-22	failing	legacy		failing:legacy	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/legacy/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "legacy", "owners": ["team-b"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:19:00+00:00", "run_state": "failed", "due": 1793787540.0, "time": 1793787570.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:19:00+00:00", "url": "https://airflow.example.org/dags/legacy/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/legacy/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1"}	{"dags": ["payments"], "teams": ["team-a"], "late": [], "at_risk": []}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787600	1793787600	\N	\N	\N	\N	\N
incident-1793787600-23	failing	report_daily		failing:report_daily	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "report_daily", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:19:00+00:00", "run_state": "failed", "due": 1793787540.0, "time": 1793787570.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:19:00+00:00", "url": "https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787600	1793787600	\N	\N	\N	\N	\N
incident-1793787960-29	failing	orders		failing:orders	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/orders/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "orders", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:25:00+00:00", "run_state": "failed", "due": 1793787900.0, "time": 1793787930.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:25:00+00:00", "url": "https://airflow.example.org/dags/orders/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/orders/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1"}	{"dags": ["sales"], "teams": ["team-a"], "late": [], "at_risk": []}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787960	1793787960	\N	\N	\N	\N	1793787965
incident-1793787600-24	failing	payments		failing:payments	page	open	wait failed, blocking 1 task; one-off	https://airflow.example.org/dags/payments/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/wait?try_number=1	{"dag": "payments", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:19:00+00:00", "run_state": "failed", "due": 1793787540.0, "time": 1793787590.0, "causes": [{"id": "wait", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["build"], "blocked_count": 1, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:19:00+00:00", "url": "https://airflow.example.org/dags/payments/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/payments/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/wait?try_number=1"}	{}	incident-1793787600-22	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787600	1793787600	\N	\N	\N	\N	\N
incident-1793787660-27	to clear	ingest		to_clear:ingest	notice	open	fixed; clear 1 run of 1 DAG	https://airflow.example.org/dags/ingest	{"dag": "ingest", "owners": ["team-a"], "tags": [], "project": ""}	{"runs": [{"dag_id": "mart", "run_id": "scheduled__2026-11-04T10:17:00+00:00", "task_id": "wait", "url": "https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00", "command": "airflow tasks clear -s 2026-11-04T10:17:00+00:00 -e 2026-11-04T10:17:00+00:00 --only-failed --yes mart"}], "fixed": true, "state": "fixed", "cautions": []}	{"dags": ["mart"], "teams": ["team-a"], "late": [], "at_risk": []}	\N	incident-1793787480-16	\N	\N	\N	\N	0	0	f	f	f	f	1793787660	1793787660	\N	\N	\N	\N	\N
incident-1793787480-16	failing	ingest		failing:ingest	page	over	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "ingest", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:17:00+00:00", "run_state": "failed", "due": 1793787420.0, "time": 1793787450.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:17:00+00:00", "url": "https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/validate?try_number=1"}	{"dags": ["mart"], "teams": ["team-a"], "late": [], "at_risk": []}	\N	\N	\N	\N	scheduled__2026-11-04T10:17:00+00:00	\N	0	1	f	f	f	t	1793787480	1793787660	\N	\N	\N	\N	\N
incident-1793788320-38	failing	storm0		failing:storm0	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm0", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793787960-32	failing	sales		failing:sales	page	open	wait failed, blocking 1 task; one-off	https://airflow.example.org/dags/sales/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/wait?try_number=1	{"dag": "sales", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:25:00+00:00", "run_state": "failed", "due": 1793787900.0, "time": 1793787950.0, "causes": [{"id": "wait", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["build"], "blocked_count": 1, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:25:00+00:00", "url": "https://airflow.example.org/dags/sales/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/sales/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/wait?try_number=1"}	{}	incident-1793787960-29	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787960	1793787960	\N	\N	\N	\N	\N
incident-1793787960-30	failing	load_a		failing:load_a	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/load_a/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "load_a", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:25:00+00:00", "run_state": "failed", "due": 1793787900.0, "time": 1793787930.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:25:00+00:00", "url": "https://airflow.example.org/dags/load_a/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/load_a/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787960	1793787960	\N	\N	\N	\N	1793787965
incident-1793787960-31	failing	load_b		failing:load_b	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/load_b/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "load_b", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:25:00+00:00", "run_state": "failed", "due": 1793787900.0, "time": 1793787930.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:25:00+00:00", "url": "https://airflow.example.org/dags/load_b/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/load_b/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793787960	1793787960	\N	\N	\N	\N	1793787965
incident-1793788320-39	failing	storm1		failing:storm1	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm1", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-40	failing	storm2		failing:storm2	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm2", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-41	failing	storm3		failing:storm3	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm3", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-42	failing	storm4		failing:storm4	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm4", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-43	failing	storm5		failing:storm5	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm5", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-44	failing	storm6		failing:storm6	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm6", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788320-45	failing	storm7		failing:storm7	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "storm7", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:31:00+00:00", "run_state": "failed", "due": 1793788260.0, "time": 1793788290.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:31:00+00:00", "url": "https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788320	1793788320	\N	\N	\N	\N	1793788325
incident-1793788740-58	failing	waiting		failing:waiting	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/waiting/runs/scheduled__2026-11-04T10%3A38%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "waiting", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:38:00+00:00", "run_state": "failed", "due": 1793788680.0, "time": 1793788710.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:38:00+00:00", "url": "https://airflow.example.org/dags/waiting/runs/scheduled__2026-11-04T10%3A38%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/waiting/runs/scheduled__2026-11-04T10%3A38%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788740	1793788740	\N	\N	\N	\N	\N
incident-1793788680-55	failing	unsent		failing:unsent	page	open	validate failed, blocking 2 tasks; one-off	https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00/tasks/validate?try_number=1	{"dag": "unsent", "owners": ["team-a"], "tags": [], "project": ""}	{"run_id": "scheduled__2026-11-04T10:37:00+00:00", "run_state": "failed", "due": 1793788620.0, "time": 1793788650.0, "causes": [{"id": "validate", "failed": 1, "instances": 1}], "cause_count": 1, "blocked": ["load", "transform"], "blocked_count": 2, "broken_runs": 1, "broken_since": "scheduled__2026-11-04T10:37:00+00:00", "url": "https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00", "log_url": "https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00/tasks/validate?try_number=1"}	{}	\N	\N	\N	\N	\N	\N	0	1	f	f	f	f	1793788680	1793788680	\N	\N	\N	\N	1793788685
\.


--
-- Data for Name: members; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.members (id, thread_id, incident_id, role, moved, silenced, owed, mentioned, mentioned_at) FROM stdin;
1	incident-1793786465-2	incident-1793786460-1	lead	f	f	\N	U0123	1793786465
2	incident-1793787005-6	incident-1793787000-5	lead	f	f	\N	U0123	1793787005
3	incident-1793787065-9	incident-1793787060-8	lead	f	f	\N	U0123	1793787065
4	incident-1793787125-12	incident-1793787120-11	lead	f	t	\N	U0123	1793787125
6	incident-1793787485-18	incident-1793787480-17	symptom	f	f	\N	\N	\N
5	incident-1793787485-18	incident-1793787480-16	lead	f	f	\N	U0123	1793787485
7	incident-1793787540-21	incident-1793787540-20	listed	f	f	\N	U0123	1793787540
8	incident-1793787605-25	incident-1793787600-23	lead	f	f	new	\N	\N
9	incident-1793787485-18	incident-1793787660-27	sequel	f	f	\N	\N	\N
13	incident-1793787965-33	incident-1793787960-32	symptom	f	f	\N	\N	\N
10	incident-1793787965-33	incident-1793787960-29	lead	f	f	\N	U0123	1793787965
11	incident-1793787965-34	incident-1793787960-30	lead	f	f	\N	U0123	1793787965
12	incident-1793787965-34	incident-1793787960-31	peer	f	f	\N	U0123	1793787965
14	incident-1793788325-46	incident-1793788320-45	listed	f	f	\N	U0123	1793788325
15	incident-1793788325-46	incident-1793788320-38	listed	f	f	\N	U0123	1793788325
16	incident-1793788325-46	incident-1793788320-40	listed	f	f	\N	U0123	1793788325
17	incident-1793788325-46	incident-1793788320-41	listed	f	f	\N	U0123	1793788325
18	incident-1793788325-46	incident-1793788320-42	listed	f	f	\N	U0123	1793788325
19	incident-1793788325-46	incident-1793788320-43	listed	f	f	\N	U0123	1793788325
20	incident-1793788325-46	incident-1793788320-44	listed	f	f	\N	U0123	1793788325
21	incident-1793788325-46	incident-1793788320-39	listed	f	f	\N	U0123	1793788325
22	incident-1793788685-56	incident-1793788680-55	lead	f	f	\N	U0123	1793788685
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.messages (id, key, thread, mentions, revision, changed_at, waiting_since, given_up_at, nonce, first_tried_revision, destination, remote_id, refusals, reposted, text, route, first_text) FROM stdin;
2	incident-1793786465-3	incident-1793786465-2	t	0	1793786465	\N	\N	34fbacae245f4e34b1ec54c462f1ed70	0	slack C0123	1793786465.000020	0	f	<mention who="U0123">U0123</mention>: <b>history</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
10	incident-1793787180-14	incident-1793787065-9	f	0	1793787180	\N	\N	b78e05d72db74306b9740a2e86f2eff9	0	slack C0123	1793787180.000110	0	f	👀 duty-a has it: taken		\N
3	incident-1793786580-4	incident-1793786465-2	f	0	1793786580	\N	\N	240719e6302545498a9a7af7de4d058c	0	slack C0123	1793786580.000030	0	f	✅ <b>history</b> has recovered: run scheduled__2026-11-04T10:00:00+00:00 succeeded.		\N
1	incident-1793786465-2	incident-1793786465-2	f	1	1793786580	\N	\N	fa618fc57b7440faa28cc69a203388bd	0	slack C0123	1793786465.000010	0	f	✅ <b>history</b> has recovered (4 Nov 10:03 UTC)\nWas: <b>history</b> failed at <code>validate</code>\nBlocked: load, transform\nA one-off.\nFailed 4 Nov 10:00 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/history/runs/scheduled__2026-11-04T10%3A00%3A00%2B00%3A00">scheduled__2026-11-04T10:00:00+00:00</a>		\N
4	incident-1793787005-6	incident-1793787005-6	f	0	1793787005	\N	\N	4fbe48a52f2946dfa6606ef5d8fbccf4	0	slack C0123	1793787005.000040	0	f	🔴 <b>escalated</b> failed at <code>validate</code>\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:09 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00">scheduled__2026-11-04T10:09:00+00:00</a>		\N
9	incident-1793787125-13	incident-1793787125-12	t	0	1793787125	\N	\N	c02038a4537342249b69c6638166db67	0	slack C0123	1793787125.000090	0	f	<mention who="U0123">U0123</mention>: <b>snoozed</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
5	incident-1793787005-7	incident-1793787005-6	t	0	1793787005	\N	\N	9e84fe6bfb6d4d93a57f1c8d86b2439a	0	slack C0123	1793787005.000050	0	f	<mention who="U0123">U0123</mention>: <b>escalated</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
7	incident-1793787065-10	incident-1793787065-9	t	0	1793787065	\N	\N	889eb753c2a2495eae3af129d7763bd4	0	slack C0123	1793787065.000070	0	f	<mention who="U0123">U0123</mention>: <b>taken</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
13	incident-1793787485-19	incident-1793787485-18	t	0	1793787485	\N	\N	9ed7e41b405941fb9da7004f17586518	0	slack C0123	1793787485.000140	0	f	<mention who="U0123">U0123</mention>: <b>ingest</b> failed at <code>validate</code>\nHolds up 1 DAG.\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
11	incident-1793787180-15	incident-1793787125-12	f	0	1793787180	\N	\N	ab7ccf1bce59452cb5a79e57696d7ad8	0	slack C0123	1793787180.000120	0	f	🔕 Snoozed by U0123 until 4 Nov 11:13 UTC: snoozed		\N
6	incident-1793787065-9	incident-1793787065-9	f	1	1793787180	\N	\N	6b53c335672b46798b42459372c9009a	0	slack C0123	1793787065.000060	0	f	🔴 <b>taken</b> failed at <code>validate</code>\n👀 duty-a has it.\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:10 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/taken/runs/scheduled__2026-11-04T10%3A10%3A00%2B00%3A00">scheduled__2026-11-04T10:10:00+00:00</a>		\N
8	incident-1793787125-12	incident-1793787125-12	f	1	1793787180	\N	\N	836060d34e1e4850a94053e9036346bf	0	slack C0123	1793787125.000080	0	f	🔴 <b>snoozed</b> failed at <code>validate</code>\n🔕 Silenced by U0123 until 4 Nov 11:13 UTC: snoozed\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:11 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/snoozed/runs/scheduled__2026-11-04T10%3A11%3A00%2B00%3A00">scheduled__2026-11-04T10:11:00+00:00</a>		\N
14	incident-1793787485-18/held-up	incident-1793787485-18	f	0	1793787485	\N	\N	222d5122e3814050bf94d77086e0e5eb	0	slack C0123	1793787485.000150	0	f	<b>Held up by this:</b>\n• failing (1): mart		\N
15	incident-1793787540-21	incident-1793787540-21	t	0	1793787540	\N	\N	fbb2a9e142b74c958336ffd524c3a357	0	slack C0123	1793787540.000160	0	f	🟠 <b>shop</b>: 1 metric late\n• <code>revenue</code> is late\n<mention who="U0123">U0123</mention>: people may be reading old numbers.\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
16	incident-1793787605-25	incident-1793787605-25	f	0	1793787605	\N	\N	a576b7e3226943de9ec3a2150de16f24	0	slack C0123	1793787605.000170	0	f	🔴 <b>report_daily</b> failed at <code>validate</code>\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:19 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00">scheduled__2026-11-04T10:19:00+00:00</a>	reports	\N
17	incident-1793787605-26	incident-1793787605-25	f	0	1793787605	\N	\N	de5bfbfc891e46288441e389564b4299	0	slack C0123	1793787605.000180	0	f	<b>report_daily</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/report_daily/runs/scheduled__2026-11-04T10%3A19%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>	reports	\N
18	incident-1793787660-28	incident-1793787485-18	f	0	1793787660	\N	\N	069e7e47941c4026809906ea217a3c1c	0	slack C0123	1793787660.000190	0	f	🟠 <b>ingest</b> has recovered; 1 more in this thread has not.		\N
21	incident-1793787965-33	incident-1793787965-33	f	0	1793787965	\N	\N	233b5dc178684bdeb467c2eb597dad9d	0	slack C0123	1793787965.000220	0	f	🔴 <b>orders</b> failed at <code>validate</code>\nHolds up 1 DAG.\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:25 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/orders/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00">scheduled__2026-11-04T10:25:00+00:00</a>		\N
19	incident-1793787485-18/incident-1793787660-27	incident-1793787485-18	f	0	1793787660	\N	\N	5a58edc04e8f49fca19f3945b0a4a4be	0	slack C0123	1793787660.000200	0	f	🟠 Runs that failed because of <b>ingest</b> need clearing\nHolds up 1 DAG.\nClear these, in this order:\n1. <a href="https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00">mart</a>\n<pre>airflow tasks clear -s 2026-11-04T10:17:00+00:00 -e 2026-11-04T10:17:00+00:00 --only-failed --yes mart</pre>		\N
12	incident-1793787485-18	incident-1793787485-18	f	1	1793787660	\N	\N	c13b066f8e4d4519ab76271455037bf8	0	slack C0123	1793787485.000130	0	f	🟠 <b>ingest</b> has recovered; 1 more in this thread has not (4 Nov 10:21 UTC)\nWas: <b>ingest</b> failed at <code>validate</code>\nBlocked: load, transform\nA one-off.\nFailed 4 Nov 10:17 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/ingest/runs/scheduled__2026-11-04T10%3A17%3A00%2B00%3A00">scheduled__2026-11-04T10:17:00+00:00</a>		\N
26	incident-1793787965-34/same-error	incident-1793787965-34	f	0	1793787965	\N	\N	f1d0dac7ddb24c8bb30cb145544939a1	0	slack C0123	1793787965.000270	0	f	<b>With the same error:</b>\n• <b><a href="https://airflow.example.org/dags/load_b/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00">load_b</a></b> failed at <code>validate</code>		\N
20	incident-1793787965-35	incident-1793787005-6	t	0	1793787965	\N	\N	1ba341fa5ba94200b709506f011a0c1b	0	slack C0123	1793787965.000210	0	f	<mention who="U0456">U0456</mention>: nobody has answered for 15 min, and you are the backup.\n• <b><a href="https://airflow.example.org/dags/escalated/runs/scheduled__2026-11-04T10%3A09%3A00%2B00%3A00">escalated</a></b> failed at <code>validate</code>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
25	incident-1793787965-37	incident-1793787965-34	t	0	1793787965	\N	\N	54862842c43f4cc5a548a7d8d6435751	0	slack C0123	1793787965.000250	0	f	<mention who="U0123">U0123</mention>: <b>load_a</b> failed at <code>validate</code>\nThe same error in 1 other DAG: load_b.\n<code>psycopg2.OperationalError: connection to server at &#34;dwh.example.org&#34;, port 5432 failed: too many clients</code>\n<pre>Traceback (most recent call last):\n  File &#34;etl.py&#34;, line 7, in validate\npsycopg2.OperationalError: connection to server at &#34;dwh.example.org&#34;, port 5432 failed: too many clients</pre>\n<a href="https://airflow.example.org/dags/load_a/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
22	incident-1793787965-36	incident-1793787965-33	t	0	1793787965	\N	\N	1983c7387c87455ca57f9207ab99c6b2	0	slack C0123	1793787965.000230	0	f	<mention who="U0123">U0123</mention>: <b>orders</b> failed at <code>validate</code>\nHolds up 1 DAG.\n<code>ValueError: row 17 has no currency</code>\n<pre>Traceback (most recent call last):\n  File &#34;etl.py&#34;, line 7, in validate\nValueError: row 17 has no currency</pre>\n<a href="https://airflow.example.org/dags/orders/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
24	incident-1793787965-34	incident-1793787965-34	f	0	1793787965	\N	\N	e34263378f554d929c8a97ddcba84137	0	slack C0123	1793787965.000240	0	f	🔴 <b>load_a</b> failed at <code>validate</code>\nThe same error in 1 other DAG: load_b.\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:25 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/load_a/runs/scheduled__2026-11-04T10%3A25%3A00%2B00%3A00">scheduled__2026-11-04T10:25:00+00:00</a>		\N
23	incident-1793787965-33/held-up	incident-1793787965-33	f	0	1793787965	\N	\N	9eadf23e70524af2a57a793f99ffde8d	0	slack C0123	1793787965.000260	0	f	<b>Held up by this:</b>\n• failing (1): sales		\N
27	incident-1793788325-46	incident-1793788325-46	t	0	1793788325	\N	\N	7f734866fa6c455592c22e13edeaa27d	0	slack C0123	1793788325.000280	0	f	🔴 <b>Many problems at once: 8 since 4 Nov 10:32 UTC</b>\n<mention who="U0123">U0123</mention>: this message is kept up to date.\n• <b><a href="https://airflow.example.org/dags/storm7/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm7</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm0/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm0</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm2/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm2</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm3/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm3</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm4/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm4</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm5/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm5</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm6/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm6</a></b> failed at <code>validate</code>\n• <b><a href="https://airflow.example.org/dags/storm1/runs/scheduled__2026-11-04T10%3A31%3A00%2B00%3A00">storm1</a></b> failed at <code>validate</code>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
29	incident-1793788685-57	incident-1793788685-56	t	0	1793788685	1793788685	\N	f536d8c24f114a8a8bf80aae122217cf	\N	\N	\N	0	f	<mention who="U0123">U0123</mention>: <b>unsent</b> failed at <code>validate</code>\nThere is no traceback: none came from a callback or from the task's log.\n<a href="https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00/tasks/validate?try_number=1">Task log</a>\n<i>Reply “ack” to take this, or “snooze 2h”.</i>		\N
28	incident-1793788685-56	incident-1793788685-56	f	0	1793788685	1793788685	\N	4e18188336154213862c05e069520cfd	0	\N	\N	0	f	🔴 <b>unsent</b> failed at <code>validate</code>\nBlocked: load, transform\nA one-off so far.\nFailed 4 Nov 10:37 UTC · owner team-a\nRun <a href="https://airflow.example.org/dags/unsent/runs/scheduled__2026-11-04T10%3A37%3A00%2B00%3A00">scheduled__2026-11-04T10:37:00+00:00</a>		\N
\.


--
-- Data for Name: metric_days; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.metric_days (day, project, outcomes, on_time, late, unknown) FROM stdin;
2026-11-04	ads	{"clicks": "on_time", "views": "on_time"}	2	0	0
2026-11-04	shop	{"orders": "on_time", "refunds": "on_time", "revenue": "late"}	2	1	0
\.


--
-- Data for Name: records; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.records (kind, key, value) FROM stdin;
ledger	paused	[]
ledger	horizon	1793703600.0
ledger	sources_met	["airflow", "freshness"]
service	inventory	[{"history": [["team-a"], []], "escalated": [["team-a"], []], "taken": [["team-a"], []], "snoozed": [["team-a"], []], "ingest": [["team-a"], []], "report_daily": [["team-a"], []], "legacy": [["team-b"], []], "orders": [["team-a"], []], "load_a": [["team-a"], []], "load_b": [["team-a"], []], "storm0": [["team-a"], []], "storm1": [["team-a"], []], "storm2": [["team-a"], []], "storm3": [["team-a"], []], "storm4": [["team-a"], []], "storm5": [["team-a"], []], "storm6": [["team-a"], []], "storm7": [["team-a"], []], "unsent": [["team-a"], []], "waiting": [["team-a"], []], "mart": [["team-a"], []], "payments": [["team-a"], []], "sales": [["team-a"], []]}, {"ads": [""], "shop": [""]}]
service	with a chat last seen	1793788740.0
ledger	last_look	1793788740.0
ledger	serial	58
service	attendance	[1793786400.0, 1793788740.0, []]
punctuality	known until	{"day": "2026-11-04", "metrics": [["ads", "clicks", 1793788200.0], ["ads", "views", 1793788200.0], ["shop", "orders", 1793788200.0], ["shop", "refunds", 1793788200.0], ["shop", "revenue", 1793788200.0]]}
cursor	slack C0123 1793787125.000080	["1793787180.000100"]
\.


--
-- Data for Name: seen_failures; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.seen_failures (dag_id, run_id, tries, run_started, first_seen) FROM stdin;
escalated	scheduled__2026-11-04T10:09:00+00:00	{"validate": 1}	1793786940	1793787000
taken	scheduled__2026-11-04T10:10:00+00:00	{"validate": 1}	1793787000	1793787060
snoozed	scheduled__2026-11-04T10:11:00+00:00	{"validate": 1}	1793787060	1793787120
mart	scheduled__2026-11-04T10:17:00+00:00	{"wait": 1}	1793787420	1793787480
report_daily	scheduled__2026-11-04T10:19:00+00:00	{"validate": 1}	1793787540	1793787600
legacy	scheduled__2026-11-04T10:19:00+00:00	{"validate": 1}	1793787540	1793787600
payments	scheduled__2026-11-04T10:19:00+00:00	{"wait": 1}	1793787540	1793787600
orders	scheduled__2026-11-04T10:25:00+00:00	{"validate": 1}	1793787900	1793787960
load_a	scheduled__2026-11-04T10:25:00+00:00	{"validate": 1}	1793787900	1793787960
load_b	scheduled__2026-11-04T10:25:00+00:00	{"validate": 1}	1793787900	1793787960
sales	scheduled__2026-11-04T10:25:00+00:00	{"wait": 1}	1793787900	1793787960
storm0	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm1	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm2	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm3	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm4	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm5	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm6	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
storm7	scheduled__2026-11-04T10:31:00+00:00	{"validate": 1}	1793788260	1793788320
unsent	scheduled__2026-11-04T10:37:00+00:00	{"validate": 1}	1793788620	1793788680
waiting	scheduled__2026-11-04T10:38:00+00:00	{"validate": 1}	1793788680	1793788740
\.


--
-- Data for Name: silences; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.silences (id, match, by, reason, starts, ends) FROM stdin;
1	{"match": {"owner": ["team-b"]}}	duty-a	a migration	1793787180	1793797980
\.


--
-- Data for Name: threads; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.threads (id, route, shape, topic, on_duty, shown, opened, closed, mentioned_at, mentioned, replies, untold, replied_at) FROM stdin;
incident-1793788325-46		storm		{"name": "U0123", "handle": "U0123", "mentions": true, "hint": true}	{"": 494176491}	1793788325	\N	1793788325	U0123	0	0	0
incident-1793786465-2		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 3578660753, "end": "told"}	1793786465	\N	1793786465	U0123	1	0	1793786465
incident-1793787005-6		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 3383219960}	1793787005	\N	1793787005	U0123	1	0	1793787005
incident-1793788685-56		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 1672264811}	1793788685	\N	1793788685	U0123	1	0	1793788685
incident-1793787065-9		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 1705210953}	1793787065	\N	1793787065	U0123	1	0	1793787065
incident-1793787125-12		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 532501679}	1793787125	\N	1793787125	U0123	1	0	1793787125
incident-1793787540-21		project	shop	{"name": "U0123", "handle": "U0123", "mentions": true, "hint": true}	{"": 4203237688}	1793787540	\N	1793787540	U0123	0	0	0
incident-1793787605-25	reports	single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 3528726900}	1793787605	\N	\N	\N	1	0	1793787605
incident-1793787485-18		single		{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 787799889, "held-up": 1116877577, "incident-1793787660-27": 2501410965}	1793787485	\N	1793787485	U0123	1	0	1793787485
incident-1793787965-33		single	ValueError: row # has no currency	{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 1060514543, "held-up": 1919110267}	1793787965	\N	1793787965	U0123	1	0	1793787965
incident-1793787965-34		single	psycopg2.OperationalError: connection to server at "dwh.example.org", port # failed: too many clients	{"name": "U0123", "handle": "U0123", "mentions": false, "hint": true}	{"": 160033611, "same-error": 1232944018}	1793787965	\N	1793787965	U0123	1	0	1793787965
\.


--
-- Data for Name: tracebacks; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tracebacks (key, received, trace) FROM stdin;
49cd57f105835690dd06052cd9d1cf92493b68a6ec90538bd3bb5019996852ab	1793787960	{"headline": "ValueError: row 17 has no currency", "text": "Traceback (most recent call last):\\n  File \\"etl.py\\", line 7, in validate\\nValueError: row 17 has no currency", "from_log": false}
ef732b1bac20241b2a71d4dd0fe002e43b383103097ab72e0df4a9c430b188b5	1793787960	{"headline": "psycopg2.OperationalError: connection to server at \\"dwh.example.org\\", port 5432 failed: too many clients", "text": "Traceback (most recent call last):\\n  File \\"etl.py\\", line 7, in validate\\npsycopg2.OperationalError: connection to server at \\"dwh.example.org\\", port 5432 failed: too many clients", "from_log": false}
a11bfaf1c1979602b0d465b56c6625b6a3f6ca183bb8ef07b00594c9faf8656b	1793787960	{"headline": "psycopg2.OperationalError: connection to server at \\"dwh.example.org\\", port 5432 failed: too many clients", "text": "Traceback (most recent call last):\\n  File \\"etl.py\\", line 7, in validate\\npsycopg2.OperationalError: connection to server at \\"dwh.example.org\\", port 5432 failed: too many clients", "from_log": false}
\.


--
-- Name: events_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.events_id_seq', 71, true);


--
-- Name: members_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.members_id_seq', 22, true);


--
-- Name: messages_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.messages_id_seq', 29, true);


--
-- Name: silences_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.silences_id_seq', 1, true);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: awaited_tracebacks awaited_tracebacks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.awaited_tracebacks
    ADD CONSTRAINT awaited_tracebacks_pkey PRIMARY KEY (key);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);


--
-- Name: incidents incidents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (id);


--
-- Name: members members_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);


--
-- Name: messages messages_key_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_key_key UNIQUE (key);


--
-- Name: messages messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);


--
-- Name: metric_days metric_days_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.metric_days
    ADD CONSTRAINT metric_days_pkey PRIMARY KEY (day, project);


--
-- Name: records records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, key);


--
-- Name: seen_failures seen_failures_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.seen_failures
    ADD CONSTRAINT seen_failures_pkey PRIMARY KEY (dag_id, run_id);


--
-- Name: silences silences_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.silences
    ADD CONSTRAINT silences_pkey PRIMARY KEY (id);


--
-- Name: threads threads_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.threads
    ADD CONSTRAINT threads_pkey PRIMARY KEY (id);


--
-- Name: tracebacks tracebacks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tracebacks
    ADD CONSTRAINT tracebacks_pkey PRIMARY KEY (key);


--
-- Name: ix_events_incident_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_events_incident_id ON public.events USING btree (incident_id);


--
-- Name: ix_events_pending; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_events_pending ON public.events USING btree (pending);


--
-- Name: ix_events_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_events_time ON public.events USING btree ("time");


--
-- Name: ix_incidents_closed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_incidents_closed ON public.incidents USING btree (closed);


--
-- Name: ix_incidents_opened; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_incidents_opened ON public.incidents USING btree (opened);


--
-- Name: ix_members_incident_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_members_incident_id ON public.members USING btree (incident_id);


--
-- Name: ix_members_thread_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_members_thread_id ON public.members USING btree (thread_id);


--
-- Name: ix_messages_given_up_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_messages_given_up_at ON public.messages USING btree (given_up_at);


--
-- Name: ix_messages_thread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_messages_thread ON public.messages USING btree (thread);


--
-- Name: ix_messages_waiting_since; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_messages_waiting_since ON public.messages USING btree (waiting_since);


--
-- Name: ix_silences_ends; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_silences_ends ON public.silences USING btree (ends);


--
-- Name: ix_threads_closed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_threads_closed ON public.threads USING btree (closed);


--
-- Name: ix_threads_opened; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_threads_opened ON public.threads USING btree (opened);


--
-- Name: ix_tracebacks_received; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_tracebacks_received ON public.tracebacks USING btree (received);


--
-- Name: events events_incident_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_incident_id_fkey FOREIGN KEY (incident_id) REFERENCES public.incidents(id);


--
-- Name: members members_incident_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_incident_id_fkey FOREIGN KEY (incident_id) REFERENCES public.incidents(id);


--
-- Name: members members_thread_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_thread_id_fkey FOREIGN KEY (thread_id) REFERENCES public.threads(id);


--
-- PostgreSQL database dump complete
--

