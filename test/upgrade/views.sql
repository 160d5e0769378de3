-- What users build on the extension.  An update must leave these in place.
CREATE SCHEMA reports;
CREATE VIEW reports.health AS SELECT * FROM public.retention_health;
CREATE VIEW reports.passes AS SELECT * FROM public.retention_passes;
CREATE VIEW reports.policies AS SELECT * FROM public.retention_policies;
CREATE VIEW reports.dry_run AS SELECT * FROM public.retention_apply('results', dry_run => true);
CREATE VIEW reports.preview AS SELECT * FROM public.retention_preview('results');
