-- This server and database, as src/metadata/origin.c tells them from their copies.
CREATE FUNCTION _retention.origin() RETURNS text[]
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'retention_origin';
CREATE FUNCTION _retention.restored_from(origin text[]) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_restored_from';

