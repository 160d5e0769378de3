-- Loads all that the random cases need.
\ir dice.sql
\ir case.sql
\ir model.sql
\ir generate.sql
\ir undo.sql
\ir erase.sql
\ir compare.sql
