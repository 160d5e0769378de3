-- Made-up data for scripts/demo.  "legacy_crm" has not been scanned for over half a year.
CREATE TABLE scans (
	dataset text,
	run_date date,
	rows_scanned bigint NOT NULL,
	pinned boolean NOT NULL DEFAULT false,
	PRIMARY KEY (dataset, run_date)
);
CREATE TABLE findings (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	dataset text NOT NULL,
	run_date date NOT NULL,
	rule text NOT NULL,
	record_id bigint NOT NULL,
	FOREIGN KEY (dataset, run_date) REFERENCES scans
);

INSERT INTO scans
SELECT dataset, current_date - 7 * week, size - 1000 * week, dataset = 'orders' AND week = 40
FROM (VALUES ('orders', 0, 2400000), ('customers', 0, 310000), ('payments', 0, 1900000), ('legacy_crm', 30, 90000))
		AS d (dataset, newest, size),
	generate_series(newest, 51) week;

INSERT INTO findings (dataset, run_date, rule, record_id)
SELECT dataset, run_date, (ARRAY['missing value', 'duplicate key', 'out of range', 'bad format'])[1 + n % 4],
	n * 7919 % rows_scanned
FROM scans, generate_series(1, rows_scanned / 2000) n
ORDER BY run_date;
INSERT INTO findings (dataset, run_date, rule, record_id)
VALUES ('payments', current_date - 7 * 20, 'card number in free text', 48151);

CREATE INDEX ON findings (dataset, run_date);
ANALYZE scans, findings;
