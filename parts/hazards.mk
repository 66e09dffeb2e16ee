libanalyzers_a_SOURCES += analyzers/model/aspects.c analyzers/model/aspects.h analyzers/diagnose/hazard_causes.h
libformat_a_SOURCES += tracer/format/free_space.h tracer/format/payload.h
if LIBRARY
liblaggard_so_SOURCES += interpose/errors.c interpose/errors.h interpose/memory.c interpose/memory.h \
	tracer/rdma.c tracer/rdma.h tracer/blocking.c tracer/blocking.h interpose/checks.c interpose/checks.h \
	tracer/gpu/device_log.c tracer/gpu/device_log.h tracer/gpu/scan_kernels.c \
	tracer/gpu/scan_kernels.h tracer/gpu/scans.c tracer/gpu/scans.h tracer/gpu/slots.c \
	tracer/gpu/slots.h
endif
libanalyzers_a_SOURCES += analyzers/model/buffers/address_space.c \
	analyzers/model/buffers/address_space.h \
	analyzers/model/buffers/agreement.c \
	analyzers/model/buffers/agreement.h \
	analyzers/model/buffers/bounds.c \
	analyzers/model/buffers/bounds.h \
	analyzers/model/buffers/buffers.c \
	analyzers/model/buffers/buffers.h \
	analyzers/model/buffers/captured.c \
	analyzers/model/buffers/captured.h \
	analyzers/model/buffers/grants.c \
	analyzers/model/buffers/grants.h \
	analyzers/model/buffers/hazard.c \
	analyzers/model/buffers/hazard.h \
	analyzers/model/buffers/registrations.c \
	analyzers/model/buffers/registrations.h \
	analyzers/model/checksums.c \
	analyzers/model/checksums.h \
	analyzers/model/payloads.c \
	analyzers/model/payloads.h \
	analyzers/diagnose/hazards.c \
	analyzers/diagnose/payloads.c
if LIBRARY
check_PROGRAMS += tests/scenarios/buffers/buffers tests/scenarios/buffers/spoiler.so
tests_scenarios_buffers_buffers_SOURCES = tests/scenarios/buffers/lifetimes.c \
	tests/scenarios/buffers/misuse.c tests/scenarios/buffers/payloads.c \
	tests/scenarios/buffers/rig.c tests/scenarios/buffers/rig.h
tests_scenarios_buffers_buffers_LDADD = tests/standin/libnccl.so.2 tests/standin/libcuda.so.1 -ldl
tests_scenarios_buffers_spoiler_so_SOURCES = tests/scenarios/buffers/spoiler.c
tests_scenarios_buffers_spoiler_so_LDFLAGS = -shared
tests_scenarios_buffers_spoiler_so_LDADD = $(tests_scenarios_buffers_buffers_LDADD)
TESTS += tests/library/test_driver.py tests/scenarios/test_buffers.py tests/scenarios/test_payloads.py
endif
TESTS += tests/analyzers/test_hazards.py
TESTS += tests/analyzers/test_buffer_fixtures.py
