check_PROGRAMS += tests/slowdowns/simulate-job
tests_slowdowns_simulate_job_SOURCES = \
	tests/slowdowns/simulator/dice.c tests/slowdowns/simulator/engine.c \
	tests/slowdowns/simulator/faults.c tests/slowdowns/simulator/kinds.c \
	tests/slowdowns/simulator/main.c tests/slowdowns/simulator/plan.c \
	tests/slowdowns/simulator/program.c tests/slowdowns/simulator/simulator.h \
	tests/slowdowns/simulator/trace.c
tests_slowdowns_simulate_job_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_slowdowns_simulate_job_LDADD = libformat.a $(ANALYZER_LIBS) -lm
TESTS += tests/slowdowns/test_recorded.py tests/slowdowns/test_slowdowns.py

if LIBRARY
check_PROGRAMS += tests/scenarios/parallel/parallel
tests_scenarios_parallel_parallel_SOURCES = tests/scenarios/parallel/parallel.c \
	tests/scenarios/job/gpu.c tests/scenarios/job/launcher.c tests/scenarios/job/support.c
tests_scenarios_parallel_parallel_LDADD = $(tests_scenarios_job_job_LDADD)
TESTS += tests/scenarios/test_parallel.py
endif
