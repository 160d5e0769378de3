\echo Use "CREATE EXTENSION retention" to load this file. \quit

-- Passes run as a table's owner and call helper functions here, so everyone may look names up.
-- The tables grant nothing.
CREATE SCHEMA _retention;
GRANT USAGE ON SCHEMA _retention TO PUBLIC;
COMMENT ON SCHEMA _retention IS 'private tables and functions of the retention extension';

