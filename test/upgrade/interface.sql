-- The public SQL interface, a line for each fact that a user's SQL may rely on.  An argument or a
-- column that is added last changes no line.
LOAD 'retention';
WITH member AS (
    SELECT d.classid, d.objid
    FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'retention'
    WHERE d.deptype = 'e' AND (pg_identify_object(d.classid, d.objid, 0)).schema IS DISTINCT FROM '_retention'
), routine AS (
    SELECT p.* FROM pg_proc p JOIN member ON classid = p.tableoid AND objid = p.oid
), argument AS (
    SELECT proname, name, type, coalesce(mode, 'i') IN ('o', 't') AS is_result,
        pg_get_function_arg_default(r.oid, place::integer) AS default_value,
        row_number() OVER (PARTITION BY r.oid, coalesce(mode, 'i') IN ('o', 't') ORDER BY place) AS place
    FROM routine r,
        unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes)
            WITH ORDINALITY a (type, name, mode, place)
)
SELECT line FROM (
    SELECT format('%s: %s, %s required', proname,
        CASE prokind WHEN 'p' THEN 'procedure'
            ELSE 'returns ' || CASE WHEN proretset THEN 'setof ' ELSE '' END || prorettype::regtype END,
        pronargs - pronargdefaults)
    FROM routine
    UNION ALL
    SELECT format('%s: %s %s %s %s', proname, CASE WHEN is_result THEN 'result' ELSE 'argument' END,
        to_char(place, 'FM00'), name, type::regtype) || coalesce(' = ' || default_value, '')
    FROM argument
    UNION ALL
    SELECT format('%s: column %s %s %s', attrelid::regclass, to_char(attnum, 'FM00'), attname, atttypid::regtype)
    FROM pg_attribute JOIN member ON classid = 'pg_class'::regclass AND objid = attrelid
    WHERE attnum > 0
    UNION ALL
    SELECT format('cast: %s to %s, context %s', castsource::regtype, casttarget::regtype, castcontext)
    FROM pg_cast c JOIN member ON classid = c.tableoid AND objid = c.oid
    WHERE 'retention_period'::regtype IN (castsource, casttarget)
    UNION ALL
    SELECT format('%s: setting, %s', name, vartype) FROM pg_settings WHERE name LIKE 'retention.%'
) facts (line)
ORDER BY line COLLATE "C";
