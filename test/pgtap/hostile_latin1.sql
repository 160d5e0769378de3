-- hostile.sql in a database whose encoding is not UTF-8.
CREATE DATABASE latin1 TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
\connect latin1
CREATE EXTENSION retention;
\ir ../lib/prelude.sql
\connect latin1
\encoding UTF8
\ir hostile.sql
