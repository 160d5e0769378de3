EXTENSION = retention
EXTVERSION = 1.1

MODULE_big = retention
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c)))
HEADER_FILES = $(wildcard src/*/*.h src/*/*/*.h)
SCHEMA_FILES = $(sort $(wildcard src/schema/[0-9]*.sql))
DATA = $(wildcard src/schema/$(EXTENSION)--*--*.sql)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -I$(srcdir)/src -I$(libpq_srcdir) -DRETENTION_VERSION='"$(EXTVERSION)"'
SHLIB_LINK_INTERNAL = $(libpq)

TEST_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = $(TEST_OPTS)
ISOLATION = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = $(TEST_OPTS) --inputdir=test/isolation

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS) $(OBJS:.o=.bc): $(HEADER_FILES)

$(DATA_built): $(SCHEMA_FILES)
	cat $^ >$@
