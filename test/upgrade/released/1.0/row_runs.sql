-- Version 1.0 stored a row as partly purged once it had lost related rows ahead of itself.
-- Order 43 is due, and 42 is of a tenant that is kept for ever.
INSERT INTO _retention.run (policy, dataset_key, partition_key, at, partly_purged, verdict_reason, verdict_checksum)
SELECT 'orders', '{}', pg_catalog.jsonb_build_object('id', id), '2026-01-01 00:00+00', true, 'expire_after', 0
FROM (VALUES (43), (42)) started (id);
