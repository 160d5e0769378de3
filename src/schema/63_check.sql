CREATE FUNCTION retention_check(policy text DEFAULT '*')
	RETURNS TABLE (policy text, severity text, problem text, fix text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_check';
COMMENT ON FUNCTION retention_check IS 'find what will slow or stop a policy, each with SQL that fixes it';

