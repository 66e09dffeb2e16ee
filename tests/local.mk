check_PROGRAMS += tests/tools/write-trace
tests_tools_write_trace_SOURCES = tests/tools/write_trace.c
tests_tools_write_trace_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_write_trace_LDADD = libformat.a $(ANALYZER_LIBS)

if CMOCKA
unit_tests = tests/unit/test_clock_fit tests/unit/test_frames tests/unit/test_ring
unit_cflags = $(libanalyzers_a_CFLAGS) $(CMOCKA_CFLAGS)
unit_libs = libformat.a $(ANALYZER_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests)
tests_unit_test_clock_fit_CFLAGS = $(unit_cflags)
tests_unit_test_clock_fit_LDADD = $(unit_libs)
tests_unit_test_frames_CFLAGS = $(unit_cflags)
tests_unit_test_frames_LDADD = $(unit_libs)
tests_unit_test_ring_CFLAGS = $(unit_cflags)
tests_unit_test_ring_LDADD = $(unit_libs)
endif

TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTEST) -q
AM_TESTS_ENVIRONMENT = export TEST_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1;
TESTS += tests/analyzers/test_diagnoses.py tests/analyzers/test_fixtures.py \
	tests/analyzers/test_input.py tests/test_docs.py
EXTRA_DIST += pyproject.toml tests

if LIBRARY
include tests/standin/local.mk
include tests/scenarios/job/local.mk

TESTS += tests/scenarios/test_scenarios.py tests/library/test_api.py \
	tests/library/test_callers.py tests/library/test_disk.py tests/library/test_gpu_clock.py \
	tests/library/test_harm.py tests/library/test_policy.py tests/library/test_recording.py \
	tests/library/test_run.py

check_PROGRAMS += tests/programs/habits tests/programs/plugin.so tests/programs/other-plugin.so \
	tests/programs/stalled-disk.so tests/bench/libidle-nccl.so tests/bench/wrapper-cost
tests_programs_habits_SOURCES = tests/programs/habits.c
tests_programs_habits_LDADD = tests/standin/libnccl.so.2 tests/standin/libcuda.so.1 -ldl
tests_programs_plugin_so_SOURCES = tests/programs/plugin.c
tests_programs_plugin_so_LDFLAGS = -shared
tests_programs_plugin_so_LDADD = $(tests_programs_habits_LDADD)
tests_programs_other_plugin_so_SOURCES = tests/programs/plugin.c
tests_programs_other_plugin_so_LDFLAGS = -shared
tests_programs_other_plugin_so_LDADD = tests/standin/libnccl-other.so.2 \
	tests/standin/libcuda.so.1 -ldl
tests_programs_stalled_disk_so_SOURCES = tests/programs/stalled_disk.c
tests_programs_stalled_disk_so_LDFLAGS = -shared
tests_bench_libidle_nccl_so_SOURCES = tests/bench/idle_nccl.c
tests_bench_libidle_nccl_so_LDFLAGS = -shared -Wl,-soname,libidle-nccl.so
tests_bench_wrapper_cost_SOURCES = tests/bench/wrapper_cost.c
tests_bench_wrapper_cost_LDFLAGS = -Wl,-rpath,'$$ORIGIN'
tests_bench_wrapper_cost_LDADD = tests/bench/libidle-nccl.so

# For a build with -fsanitize. Only tests whose jobs are instrumented too can run there.
check-sanitized: test-programs
	for unit in $(unit_tests); do $$unit 2>&1 | tail -n 1 | grep PASSED || exit; done
	$(AM_TESTS_ENVIRONMENT) cd $(srcdir) && TEST_SANITIZER=$(SANITIZER) $(PYTEST) -q -n 2 \
		-m sanitized $(SANITIZED)
endif

# These judge timing or keep a pace, and so need the cores to themselves.
lone_tests = %/test_scenarios.py %/test_parallel.py %/test_disk.py %/test_recording.py
check-in-turns: test-programs
	$(MAKE) $(AM_MAKEFLAGS) -j2 check TESTS='$(filter-out $(lone_tests),$(TESTS))'
	$(MAKE) $(AM_MAKEFLAGS) -j1 check TESTS='$(filter $(lone_tests),$(TESTS))'

# Builds what the tests run, without running them.
# `all` runs a second make, which must not build the same archives at the same time.
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

print-lint-flags:
	@echo -std=gnu11 -I$(abs_srcdir) -include $(abs_builddir)/config.h $(NVIDIA_CPPFLAGS) \
		$(ANALYZER_CFLAGS) -DLIBDIR=PACKAGE

.PHONY: check-in-turns check-sanitized print-lint-flags test-programs
