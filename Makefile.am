AM_CPPFLAGS = -I$(srcdir) $(NVIDIA_CPPFLAGS) -include config.h
AM_CFLAGS = -std=gnu11 -pthread -fPIC $(WARNINGS)

ARFLAGS = cr

check_PROGRAMS =
TESTS =
EXTRA_DIST = LICENSE bootstrap docs
dist_doc_DATA = README.md

# What the library and the analyzers share: the record format and the settings.
noinst_LIBRARIES = libformat.a libanalyzers.a
libformat_a_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(ANALYZER_CFLAGS)
libformat_a_SOURCES = \
	tracer/format/frame.h tracer/format/frame_decode.c tracer/format/frame_encode.c \
	tracer/format/frame_header.c tracer/format/hash.h tracer/format/launcher.h \
	tracer/format/record.c tracer/format/record.h tracer/format/record_table.h \
	tracer/format/ring.c tracer/format/ring.h tracer/format/safe_path.c tracer/format/safe_path.h \
	tracer/format/spool_file.c tracer/format/spool_file.h tracer/format/vocabulary.h \
	tracer/settings.c tracer/settings.h

ANALYZER_LINK = libanalyzers.a libformat.a $(ANALYZER_LIBS) -lm
libanalyzers_a_CFLAGS = $(AM_CFLAGS) $(ANALYZER_CFLAGS)
libanalyzers_a_SOURCES = \
	analyzers/diagnose/blind_spots.c analyzers/diagnose/causes.h \
	analyzers/diagnose/diagnosis.c analyzers/diagnose/diagnosis.h \
	analyzers/diagnose/words.c analyzers/diagnose/words.h \
	analyzers/model/batch.c analyzers/model/batch.h \
	analyzers/model/executions.c analyzers/model/executions.h \
	analyzers/model/grouping.c analyzers/model/grouping.h analyzers/model/identity.c \
	analyzers/model/identity.h analyzers/model/job.c analyzers/model/job.h \
	analyzers/model/matching.c \
	analyzers/model/matching.h analyzers/model/nccl_terms.c analyzers/model/nccl_terms.h \
	analyzers/model/progress.c analyzers/model/progress.h \
	analyzers/model/ranks.c analyzers/model/ranks.h \
	analyzers/model/survey.c analyzers/model/survey.h analyzers/model/templates.c \
	analyzers/model/templates.h analyzers/read/inputs.c analyzers/read/inputs.h \
	analyzers/read/problems.c analyzers/read/problems.h analyzers/read/salvage.c \
	analyzers/read/salvage.h analyzers/read/segment.c analyzers/read/segment.h \
	analyzers/read/source.c analyzers/read/source.h analyzers/read/spools.c \
	analyzers/read/spools.h analyzers/render/events.c analyzers/render/events.h \
	analyzers/render/json.c analyzers/render/report.c analyzers/render/report.h \
	analyzers/render/terminal.c analyzers/render/terminal.h analyzers/render/text.c

bin_PROGRAMS = laggard
laggard_CFLAGS = $(libanalyzers_a_CFLAGS) -DLIBDIR='"$(libdir)"'
laggard_LDADD = $(ANALYZER_LINK)
laggard_SOURCES = \
	analyzers/cli/cli.c analyzers/cli/cli.h analyzers/cli/collect.c analyzers/cli/dump.c \
	analyzers/cli/main.c analyzers/cli/reference.c analyzers/cli/report.c analyzers/cli/run.c

if LIBRARY
# Built as a program, since one shared object does not justify libtool.
preloaddir = $(libdir)
preload_PROGRAMS = liblaggard.so
liblaggard_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(ANALYZER_CFLAGS)
liblaggard_so_LDFLAGS = -shared -Wl,-soname,liblaggard.so -Wl,--exclude-libs,ALL \
	-Wl,-z,now -Wl,-z,nodelete -Wl,--gc-sections
liblaggard_so_LDADD = libformat.a -l:libzstd.a -ldl
liblaggard_so_SOURCES = \
	interpose/calls.c interpose/calls.h interpose/captures.c interpose/captures.h \
	interpose/comms.c interpose/comms.h interpose/copies.c interpose/copies.h \
	interpose/creation.c interpose/creation.h interpose/dlsym.c interpose/environment.h \
	interpose/export.h interpose/hook_table.h interpose/hooks.c interpose/hooks.h \
	interpose/launches.c interpose/launches.h interpose/lifecycle.c interpose/lifecycle.h \
	interpose/nccl_table.h \
	interpose/wrappers.c interpose/wrappers.h \
	tracer/background.c tracer/background.h tracer/clock.c tracer/clock.h \
	tracer/drain.c tracer/drain.h tracer/journal.c tracer/journal.h \
	tracer/loader.c tracer/loader.h tracer/retention.c tracer/retention.h \
	tracer/segments.c tracer/segments.h tracer/session.c tracer/session.h \
	tracer/small_file.h tracer/spool.c tracer/spool.h \
	tracer/spool_leftovers.c tracer/spool_leftovers.h tracer/warn.c tracer/warn.h \
	tracer/writer.c tracer/writer.h \
	tracer/gpu/clock_fit.h tracer/gpu/cupti_clock.c tracer/gpu/cupti_clock.h \
	tracer/gpu/driver.c tracer/gpu/driver.h tracer/gpu/event_marks.c tracer/gpu/event_marks.h \
	tracer/gpu/gpu.c tracer/gpu/gpu.h tracer/gpu/graph_marks.c tracer/gpu/graph_marks.h
endif

include tests/local.mk
include parts/failures.mk
include parts/hazards.mk
include parts/incidents.mk
include parts/policy.mk
include parts/recorder.mk
include parts/stacks.mk
include parts/watch.mk
include parts/stragglers.mk
include parts/slowjobs.mk
include parts/imports.mk
