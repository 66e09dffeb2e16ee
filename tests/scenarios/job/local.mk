check_PROGRAMS += tests/scenarios/job/job tests/scenarios/job/job-static

job_sources = \
	tests/scenarios/job/batches.c \
	tests/scenarios/job/data.c \
	tests/scenarios/job/faults.c \
	tests/scenarios/job/gpu.c \
	tests/scenarios/job/graphs.c \
	tests/scenarios/job/job.h \
	tests/scenarios/job/launcher.c \
	tests/scenarios/job/main.c \
	tests/scenarios/job/network.c \
	tests/scenarios/job/orders.c \
	tests/scenarios/job/patterns.c \
	tests/scenarios/job/process.c \
	tests/scenarios/job/sequences.c \
	tests/scenarios/job/support.c \
	tests/scenarios/job/teams.c

# Only the sonames are recorded, so the same binary runs on NVIDIA's libraries.
tests_scenarios_job_job_SOURCES = $(job_sources)
tests_scenarios_job_job_LDADD = tests/standin/libnccl.so.2 tests/standin/libcuda.so.1 -ldl

tests_scenarios_job_job_static_SOURCES = $(job_sources) $(standin_nccl_sources)
tests_scenarios_job_job_static_LDADD = tests/standin/libcuda.so.1 $(standin_nccl_libs)
