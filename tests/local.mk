check_PROGRAMS += tests/tools/write-trace
tests_tools_write_trace_SOURCES = tests/tools/write_trace.c
tests_tools_write_trace_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_write_trace_LDADD = libformat.a $(ANALYZER_LIBS)

check_PROGRAMS += tests/tools/timeline-to-trace
tests_tools_timeline_to_trace_SOURCES = \
	tests/tools/timeline.h tests/tools/timeline_csv.c tests/tools/timeline_to_trace.c
tests_tools_timeline_to_trace_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_timeline_to_trace_LDADD = $(ANALYZER_LINK)

check_PROGRAMS += tests/slowdowns/simulate-job
tests_slowdowns_simulate_job_SOURCES = \
	tests/slowdowns/simulator/dice.c tests/slowdowns/simulator/engine.c \
	tests/slowdowns/simulator/faults.c tests/slowdowns/simulator/kinds.c \
	tests/slowdowns/simulator/main.c tests/slowdowns/simulator/plan.c \
	tests/slowdowns/simulator/program.c tests/slowdowns/simulator/simulator.h \
	tests/slowdowns/simulator/trace.c
tests_slowdowns_simulate_job_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_slowdowns_simulate_job_LDADD = libformat.a $(ANALYZER_LIBS) -lm

check_PROGRAMS += tests/tools/print-sites
tests_tools_print_sites_SOURCES = tests/tools/print_sites.c
tests_tools_print_sites_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_print_sites_LDADD = $(ANALYZER_LINK)

if CMOCKA
unit_tests = tests/unit/test_clock_fit tests/unit/test_frames tests/unit/test_ring
unit_tests += tests/unit/test_stack_readers tests/unit/test_stall_schedule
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
tests_unit_test_stack_readers_SOURCES = tests/unit/test_stack_readers.c tracer/stacks/cfi.c \
	tracer/stacks/peek.c tracer/stacks/python_lines.c
tests_unit_test_stack_readers_CFLAGS = $(unit_cflags)
tests_unit_test_stack_readers_LDADD = $(unit_libs)
tests_unit_test_stall_schedule_CFLAGS = $(unit_cflags)
tests_unit_test_stall_schedule_LDADD = $(unit_libs)
endif

TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTEST) -q
AM_TESTS_ENVIRONMENT = export TEST_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1;
TESTS += \
	tests/test_docs.py \
	tests/analyzers/test_advice.py tests/analyzers/test_buffer_fixtures.py \
	tests/analyzers/test_causes.py tests/analyzers/test_configuration.py \
	tests/analyzers/test_diagnoses.py tests/analyzers/test_divergence.py \
	tests/analyzers/test_failures.py tests/analyzers/test_fixtures.py \
	tests/analyzers/test_hazards.py tests/analyzers/test_input.py \
	tests/analyzers/test_policy_command.py tests/analyzers/test_profiler.py \
	tests/analyzers/test_profiler_input.py tests/analyzers/test_real_data.py \
	tests/analyzers/test_recorder.py tests/analyzers/test_recorder_input.py \
	tests/analyzers/test_steps.py tests/analyzers/test_timeline.py tests/analyzers/test_watch.py \
	tests/campaign/test_campaign.py \
	tests/scenarios/test_recorded_incidents.py \
	tests/slowdowns/test_recorded.py tests/slowdowns/test_slowdowns.py
EXTRA_DIST += pyproject.toml tests

if LIBRARY
include tests/standin/local.mk
include tests/scenarios/job/local.mk

TESTS += \
	tests/library/test_api.py tests/library/test_callers.py tests/library/test_disk.py \
	tests/library/test_driver.py tests/library/test_gpu_clock.py tests/library/test_harm.py \
	tests/library/test_policy.py tests/library/test_python.py tests/library/test_recording.py \
	tests/library/test_run.py tests/library/test_signals.py tests/library/test_stacks.py \
	tests/scenarios/test_buffers.py tests/scenarios/test_incidents.py \
	tests/scenarios/test_live.py tests/scenarios/test_parallel.py \
	tests/scenarios/test_payloads.py tests/scenarios/test_scenarios.py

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

check_PROGRAMS += tests/scenarios/buffers/buffers tests/scenarios/buffers/spoiler.so
tests_scenarios_buffers_buffers_SOURCES = tests/scenarios/buffers/lifetimes.c \
	tests/scenarios/buffers/misuse.c tests/scenarios/buffers/payloads.c \
	tests/scenarios/buffers/rig.c tests/scenarios/buffers/rig.h
tests_scenarios_buffers_buffers_LDADD = tests/standin/libnccl.so.2 tests/standin/libcuda.so.1 -ldl
tests_scenarios_buffers_spoiler_so_SOURCES = tests/scenarios/buffers/spoiler.c
tests_scenarios_buffers_spoiler_so_LDFLAGS = -shared
tests_scenarios_buffers_spoiler_so_LDADD = $(tests_scenarios_buffers_buffers_LDADD)

check_PROGRAMS += tests/programs/renamed-rccl.so
tests_programs_renamed_rccl_so_SOURCES = tests/programs/renamed_rccl.c
tests_programs_renamed_rccl_so_LDFLAGS = -shared

check_PROGRAMS += tests/scenarios/parallel/parallel
tests_scenarios_parallel_parallel_SOURCES = tests/scenarios/parallel/parallel.c \
	tests/scenarios/job/gpu.c tests/scenarios/job/launcher.c tests/scenarios/job/support.c
tests_scenarios_parallel_parallel_LDADD = $(tests_scenarios_job_job_LDADD)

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
