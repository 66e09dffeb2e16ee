# Built as a program, since one shared object does not justify libtool.
preloaddir = $(libdir)
preload_PROGRAMS = liblaggard.so
liblaggard_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(ANALYZER_CFLAGS)
liblaggard_so_LDFLAGS = -shared -Wl,-soname,liblaggard.so -Wl,--exclude-libs,ALL \
	-Wl,-z,now -Wl,-z,nodelete -Wl,--gc-sections
liblaggard_so_LDADD = libformat.a -l:libzstd.a -ldl
liblaggard_so_SOURCES = $(tracer_sources) \
	interpose/builds.c interpose/builds.h interpose/calls.c interpose/calls.h \
	interpose/captures.c interpose/captures.h interpose/checks.c interpose/checks.h \
	interpose/comms.c interpose/comms.h interpose/copies.c interpose/copies.h \
	interpose/creation.c interpose/creation.h interpose/dlsym.c interpose/environment.h \
	interpose/errors.c interpose/errors.h interpose/export.h interpose/hook_table.h \
	interpose/hooks.c interpose/hooks.h interpose/launches.c interpose/launches.h \
	interpose/lifecycle.c interpose/lifecycle.h interpose/memory.c interpose/memory.h \
	interpose/nccl_table.h interpose/policy.c interpose/policy.h interpose/setting_records.c \
	interpose/setting_records.h interpose/signals.c interpose/wrappers.c interpose/wrappers.h
