AM_CPPFLAGS = -I$(srcdir) $(NVIDIA_CPPFLAGS) -include config.h
AM_CFLAGS = -std=gnu11 -pthread -fPIC $(WARNINGS)

ARFLAGS = cr

noinst_LIBRARIES =
check_PROGRAMS =
TESTS =
EXTRA_DIST = LICENSE bootstrap docs
dist_doc_DATA = README.md

include tracer/local.mk
include analyzers/local.mk
if LIBRARY
include interpose/local.mk
endif
include tests/local.mk
