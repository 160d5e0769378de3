EXTENSION = retention
EXTVERSION = 1.0

MODULE_big = retention
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
HEADER_FILES = $(wildcard src/*/*.h)
SCHEMA_FILES = $(sort $(wildcard src/schema/[0-9]*.sql))
DATA = $(wildcard src/schema/$(EXTENSION)--*--*.sql)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -I$(srcdir)/src -I$(libpq_srcdir) -DRETENTION_VERSION='"$(EXTVERSION)"'
SHLIB_LINK_INTERNAL = $(libpq)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(HEADER_FILES)

$(DATA_built): $(SCHEMA_FILES)
	cat $^ >$@
