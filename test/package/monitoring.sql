-- Policies for the exporter to report on, in a schema and with names that need quoting.

-- As the exporter's guide sets its role up.
CREATE ROLE postgres_exporter LOGIN IN ROLE pg_monitor;
ALTER ROLE postgres_exporter SET search_path TO postgres_exporter, pg_catalog;

CREATE SCHEMA "Other Place";
GRANT USAGE ON SCHEMA "Other Place" TO postgres_exporter;
CREATE EXTENSION retention SCHEMA "Other Place";
SET search_path = public, "Other Place";

CREATE TABLE logs AS SELECT n AS id, now() - interval '10 days' AS at FROM generate_series(1, 5) n;
SELECT retention_add_policy('logs', name => E'<é> & "\x01"', time_column => 'at', expire_after => '1 day');
SELECT retention_hold('logs', 'audit', 'id <= 2');
SELECT FROM retention_apply();

CREATE TABLE idle (at timestamptz);
SELECT retention_add_policy('idle', name => 'paused', time_column => 'at', expire_after => '1 day');
SELECT retention_pause('paused');
