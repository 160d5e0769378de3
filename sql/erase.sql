-- What an erasure says about the traces that it cannot remove.
SET client_min_messages = warning;
CREATE TABLE visitors (email text, day date);
INSERT INTO visitors VALUES ('ann@example.org', '2026-01-01');
SELECT retention_add_policy('visitors', keep_if => $$email = 'ann@example.org'$$, partition_by => 'day', keep_last => 1,
                            mask_first => true, manual => true);

SELECT * FROM retention_erase('visitors', '{"email": "ann@example.org"}', 'ticket 1');

DROP TABLE visitors;
