libformat_a_SOURCES += 
libanalyzers_a_SOURCES += analyzers/diagnose/stacks.c analyzers/diagnose/site_words.c \
	analyzers/diagnose/site_words.h analyzers/model/code.c analyzers/model/code.h \
	analyzers/diagnose/frames.c analyzers/diagnose/frames.h analyzers/model/layers.c \
	analyzers/model/layers.h analyzers/model/snapshots.c analyzers/model/snapshots.h \
	analyzers/read/symbol_files.c analyzers/read/symbol_files.h analyzers/read/symbols.c \
	analyzers/read/symbols.h analyzers/render/threads.c analyzers/render/threads.h
laggard_SOURCES += analyzers/cli/stacks.c
if LIBRARY
liblaggard_so_SOURCES += interpose/signals.c tracer/sites.c tracer/sites.h \
	tracer/stacks/activity.c tracer/stacks/activity.h tracer/stacks/cfi.c \
	tracer/stacks/cfi.h tracer/stacks/evidence.c tracer/stacks/evidence.h \
	tracer/stacks/objects.c tracer/stacks/objects.h tracer/stacks/peek.c \
	tracer/stacks/peek.h tracer/stacks/peers.c tracer/stacks/peers.h \
	tracer/stacks/python.c tracer/stacks/python.h tracer/stacks/python_layout.h \
	tracer/stacks/python_lines.c tracer/stacks/python_lines.h tracer/stacks/python_sites.c \
	tracer/stacks/python_sites.h tracer/stacks/signals.c tracer/stacks/signals.h \
	tracer/stacks/snapshot.c tracer/stacks/snapshot.h tracer/stacks/stall_schedule.h \
	tracer/stacks/tasks.c tracer/stacks/tasks.h tracer/stacks/unwind.c \
	tracer/stacks/unwind.h tracer/stacks/watcher.c tracer/stacks/watcher.h
endif

check_PROGRAMS += tests/tools/print-sites
tests_tools_print_sites_SOURCES = tests/tools/print_sites.c
tests_tools_print_sites_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_print_sites_LDADD = $(ANALYZER_LINK)

if CMOCKA
unit_tests += tests/unit/test_stack_readers tests/unit/test_stall_schedule
tests_unit_test_stack_readers_SOURCES = tests/unit/test_stack_readers.c tracer/stacks/cfi.c \
	tracer/stacks/peek.c tracer/stacks/python_lines.c
tests_unit_test_stack_readers_CFLAGS = $(unit_cflags)
tests_unit_test_stack_readers_LDADD = $(unit_libs)
tests_unit_test_stall_schedule_CFLAGS = $(unit_cflags)
tests_unit_test_stall_schedule_LDADD = $(unit_libs)
endif

if LIBRARY
TESTS += tests/library/test_python.py tests/library/test_signals.py tests/library/test_stacks.py
check_PROGRAMS += tests/programs/troubles tests/programs/false-python.so \
	tests/programs/false-free-python.so
tests_programs_troubles_SOURCES = tests/programs/troubles.c
tests_programs_troubles_CFLAGS = $(AM_CFLAGS) -g
tests_programs_troubles_LDADD = $(tests_programs_habits_LDADD)
tests_programs_false_python_so_SOURCES = tests/programs/false_python.c
tests_programs_false_python_so_LDFLAGS = -shared
tests_programs_false_free_python_so_SOURCES = tests/programs/false_python.c
tests_programs_false_free_python_so_CFLAGS = $(AM_CFLAGS) -DFREE_THREADED
tests_programs_false_free_python_so_LDFLAGS = -shared
endif
