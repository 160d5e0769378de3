-- Random choices.  They follow setseed(), so a seed repeats on one major version of PostgreSQL.
CREATE SCHEMA stress;

CREATE FUNCTION stress.seed(seed integer) RETURNS void
LANGUAGE sql AS $$ SELECT setseed(hashint4(seed) / 2147483648.0) $$;

CREATE FUNCTION stress.chance(probability float8) RETURNS boolean
LANGUAGE sql AS $$ SELECT random() < probability $$;

CREATE FUNCTION stress.roll(low integer, high integer) RETURNS integer
LANGUAGE plpgsql AS $$ BEGIN RETURN low + floor(random() * (high - low + 1)); END $$;

CREATE FUNCTION stress.pick(VARIADIC choices anycompatiblearray) RETURNS anycompatible
LANGUAGE plpgsql AS $$ BEGIN RETURN choices[stress.roll(1, cardinality(choices))]; END $$;

-- The value, or else NULL.
CREATE FUNCTION stress.maybe(probability float8, value anycompatible) RETURNS anycompatible
LANGUAGE plpgsql AS $$ BEGIN RETURN CASE WHEN random() < probability THEN value END; END $$;
