-- State that no user table shows.  Run 1 of "loads" and its rows are purged, so only the mark knows of them.
CREATE TABLE feed AS SELECT generate_series(1, 3) AS id;
CREATE TABLE loads (run int, id int);
SELECT retention_add_policy('loads', partition_by => 'run', keep_last => 1);
SELECT retention_ingest('loads', 'TABLE feed', 'incremental', 'id') FROM generate_series(1, 2);
SELECT retention_apply('loads');

CREATE TABLE workbook AS SELECT generate_series(1, 2) AS run;
SELECT retention_add_policy('workbook', partition_by => 'run', export_only => true);
SELECT retention_mark_exported('workbook', '{"run": 2}');
