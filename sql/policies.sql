-- A walk through a policy's life.  The policies are manual, so no worker interferes.
SET TimeZone = 'UTC';
SET IntervalStyle = 'postgres';
SET DateStyle = 'ISO';

CREATE TABLE reports (tenant text, run int, made timestamptz, starred boolean, PRIMARY KEY (tenant, run));
CREATE TABLE pages (tenant text, run int, FOREIGN KEY (tenant, run) REFERENCES reports);
CREATE TABLE shares (tenant text, run int, FOREIGN KEY (tenant, run) REFERENCES reports ON DELETE CASCADE);
INSERT INTO reports SELECT tenant, run, now() - (5 - run) * interval '20 days', false
FROM unnest('{acme,initech}'::text[]) tenant, generate_series(1, 4) run;
INSERT INTO reports VALUES ('acme', 0, NULL, false);
UPDATE reports SET starred = true WHERE (tenant, run) = ('acme', 2);
INSERT INTO pages SELECT tenant, run FROM reports, generate_series(1, 3);

SELECT retention_add_policy('reports', dataset_by => 'tenant', partition_by => 'run', time_column => 'made',
                            expire_after => '30 days', keep_last => 1, keep_if => 'starred', manual => true);
SELECT retention_add_related('reports', 'pages');
SELECT retention_set_override('reports', '{"tenant": "initech"}', keep_last => 2);
SELECT retention_hold('reports', 'tax audit', $$tenant = 'initech' AND run = 1$$) > 0 AS placed;
SELECT description, definition FROM retention_policies WHERE policy = 'reports' \gx

SELECT dataset_key, partition_key, row_count, verdict, reason FROM retention_preview('reports') ORDER BY 1, 2;
SELECT * FROM retention_apply('reports', dry_run => true) \gx
CALL retention_apply_batched('reports');
SELECT relation, action, reason, dataset_key, partition_key, row_count
FROM retention_audit WHERE policy = 'reports' AND action = 'purge' ORDER BY 4, 5, 1;

SELECT retention_alter_policy('reports', expire_after => '1 day', stop_above_percent => 10, reset => 'keep_if');
CALL retention_apply_batched('reports');
SELECT retention_pause('reports');
SELECT status, detail FROM retention_apply('reports');
SELECT retention_remove_policy('reports');
SELECT retention_remove_policy('reports', if_exists => true);
SELECT reason FROM retention_audit WHERE policy = 'reports' AND action = 'policy' ORDER BY at;
DROP TABLE reports, pages, shares;

-- What may come as a surprise is said when the policy is added.
CREATE TABLE clicks (day date, ip inet, seen boolean) PARTITION BY RANGE (day);
CREATE TABLE clicks_rest PARTITION OF clicks DEFAULT;
SELECT retention_add_policy('clicks', expire_after => '1 year', paused => true);
SELECT retention_add_policy('clicks', expire_after => 'P1Y', paused => true);
SELECT retention_add_policy('clicks', name => 'no rule', manual => true);
SELECT retention_add_policy('clicks', name => 'mask', expire_after => '1w', only_where => 'seen',
                            archive_set => 'ip = set_masklen(ip, 24)', manual => true);
CREATE TEMP TABLE friends (ip inet);
SELECT retention_add_policy('clicks', name => 'friends', expire_after => '1w', keep_if => 'ip IN (TABLE friends)',
                            leaves => 'delete_rows', manual => true);
DROP TABLE clicks;
