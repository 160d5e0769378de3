EXTENSION = retention
EXTVERSION = 1.1

# To build in another directory, run "make -f SOURCE/Makefile" there.  VPATH would also find the
# objects that an earlier build left in the source tree, so only sources are looked up there.
override srcdir := $(or $(VPATH),$(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST)))))
override VPATH =
vpath %.c $(srcdir)
vpath %.h $(srcdir)
vpath %.control $(srcdir)

# The source files that match the patterns, named from the root of the source tree.
sources = $(or $(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$(1))))),\
	$(error no file matches $(1) in "$(srcdir)"))

MODULE_big = retention
OBJS := $(patsubst %.c,%.o,$(call sources,src/*.c src/*/*.c src/*/*/*.c))
OBJ_DIRS := $(sort $(dir $(OBJS)))
HEADER_FILES := $(call sources,src/*/*.h src/*/*/*.h)
SCHEMA_FILES := $(call sources,src/schema/[0-9]*.sql)
DATA := $(call sources,src/schema/$(EXTENSION)--*--*.sql) $(call sources,monitoring/*.yml)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -I$(srcdir)/src -I$(libpq_srcdir) -DRETENTION_VERSION='"$(EXTVERSION)"'
SHLIB_LINK_INTERNAL = $(libpq)

TEST_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
REGRESS = $(basename $(notdir $(call sources,sql/*.sql)))
REGRESS_OPTS = $(TEST_OPTS)
ISOLATION = $(basename $(notdir $(call sources,test/isolation/specs/*.spec)))
ISOLATION_OPTS = $(TEST_OPTS) --inputdir=$(srcdir)/test/isolation

PG_CONFIG ?= pg_config
PGXS := $(or $(shell $(PG_CONFIG) --pgxs),$(error cannot run $(PG_CONFIG); set PG_CONFIG))
include $(PGXS)

$(OBJS) $(OBJS:.o=.bc): $(HEADER_FILES) | $(OBJ_DIRS)

$(OBJ_DIRS):
	$(MKDIR_P) $@

$(DATA_built): $(addprefix $(srcdir)/,$(SCHEMA_FILES))
	cat $^ >$@
