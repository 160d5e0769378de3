-- All that makes up an installation, with no OIDs, so that an updated one can be compared with a fresh one.
SELECT pg_describe_object(d.classid, d.objid, 0), obj_description(d.objid, d.classid::regclass::name),
    CASE d.classid
    WHEN 'pg_proc'::regclass THEN (SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE oid = d.objid)
    WHEN 'pg_namespace'::regclass THEN (SELECT nspacl::text FROM pg_namespace WHERE oid = d.objid)
    WHEN 'pg_cast'::regclass THEN
        (SELECT (castfunc::regprocedure, castcontext)::text FROM pg_cast WHERE oid = d.objid)
    WHEN 'pg_type'::regclass THEN
        (SELECT (typinput, typoutput, typreceive, typsend, typlen)::text FROM pg_type WHERE oid = d.objid)
    WHEN 'pg_event_trigger'::regclass THEN
        (SELECT (evtevent, evtfoid::regproc, evtenabled, evttags)::text FROM pg_event_trigger WHERE oid = d.objid)
    WHEN 'pg_class'::regclass THEN
        (SELECT concat_ws(E'\n', relacl, reloptions, pg_get_viewdef(c.oid),
            'dumped ' || e.extcondition[array_position(e.extconfig, c.oid)],
            ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
                  FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
                  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
            ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
            ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
            ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1))
         FROM pg_class c WHERE c.oid = d.objid)
    END
FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'retention'
WHERE d.deptype = 'e'
ORDER BY 1;
