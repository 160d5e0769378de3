-- The type retention_period.
SELECT no_plan();

SELECT is(typed::retention_period::interval::text, meant::interval::text, format('%L is %s', typed, meant))
FROM (VALUES ('45 days', '45 days'), ('14d', '14 days'), ('3w', '21 days'), ('2 wks', '14 days'), ('2 years 3 months', '27 months'),
             ('06:30:00', '6.5 hours'), (E' \t1 DAY ', '1 day'), ('36h', '36 hours'), ('1d12h', '1 day 12 hours'),
             ('15 min', '15 minutes'), ('30s', '30 seconds'), ('7y', '7 years'), ('6 mons', '6 months'), ('6mo', '6 months'),
             ('1.5 days', '1 day 12 hours'), ('1 day 02:00:00', '1 day 2 hours'), ('1 week, 2 days', '9 days'),
             ('0 seconds', '0'), ('0d', '0'), ('1000 years', '1000 years'), ('250 ms', '0.25 seconds'),
             ('P10D', '10 days'), ('p2w', '14 days'), ('Pt45m', '45 minutes'), ('P6M', '6 months'), (' PT0S ', '0'),
             ('PT1.5H', '90 minutes'), ('P2Y1M1W1DT1H2M3S', '25 months 8 days 01:02:03')) v (typed, meant);

SELECT refuses(format('SELECT %L::retention_period', typed), cause, format('%L is refused', typed))
FROM (VALUES ('30', 'no unit'), ('0', 'no unit'), ('1.5', 'no unit'), ('1 day 5', 'no unit'), ('P7', 'no unit'), ('P1DT5', 'no unit'),
             ('6m', 'minutes or months'), ('6 M', 'minutes or months'), ('1h30m', 'minutes or months'),
             ('', 'empty'), ('  ', 'empty'), ('P', 'empty'), ('pt', 'empty'), ('P1DT', 'empty'),
             ('P1D2Y', 'order'), ('PT1S1H', 'order'), ('P1H', 'order'), ('P1D1D', 'order'),
             ('-1 day', 'negative'), ('1 year -1 day', 'negative'), ('P-1D', 'negative'), ('-P1D', 'negative'),
             ('P1Y-2M', 'negative'), ('3 days ago', 'negative'), ('-01:00:00', 'negative'),
             ('1001 years', '1,000 years'), ('P1000Y1D', '1,000 years'), ('400000 days', '1,000 years'),
             ('99999999999999999999 days', '1,000 years'), ('2147483647 years', '1,000 years'),
             ('613566757 weeks', '1,000 years'), ('P357913942Y', '1,000 years'), ('9999999999999 hours', '1,000 years'),
             ('P613566757W', '1,000 years'), ('613566757wk', '1,000 years'), ('429496730 decades', '1,000 years'),
             ('3 fortnights', 'unknown unit'), ('forever', 'number'), ('infinity', 'number')) v (typed, cause);

CREATE FUNCTION given(period retention_period) RETURNS interval LANGUAGE sql RETURN period;
SELECT is(given(interval '2 days'), '2 days', 'an interval casts implicitly');
SELECT is(given('2d'::text), '2 days', 'so does text');
SELECT is(given('P2D'::varchar), '2 days', 'and varchar');
SELECT refuses($$SELECT given(interval '1 month -1 day')$$, 'negative', 'an interval is checked too');
SELECT refuses($$SELECT given(interval '2000 years')$$, '1,000 years', 'at both ends');
SELECT refuses($$SELECT given(90)$$, 'no unit', 'an integer is told what it lacks');

CREATE FUNCTION survives(style text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    period retention_period := 'P1Y2M3DT4H5M6.007S';
BEGIN
    PERFORM set_config('IntervalStyle', style, true);
    RETURN period::text = '1 year 2 months 3 days 4 hours 5 minutes 6 seconds 7 milliseconds'
       AND period::text::retention_period::interval = period::interval;
END $$;
SELECT ok(survives(style), 'it prints and reads alike under IntervalStyle ' || style)
FROM unnest('{postgres,postgres_verbose,sql_standard,iso_8601}'::text[]) style;

SELECT * FROM finish();
