libanalyzers_a_SOURCES += \
	analyzers/diagnose/conditions.c analyzers/diagnose/deadlocks.c analyzers/diagnose/deaths.c \
	analyzers/diagnose/errors.c analyzers/diagnose/failure_causes.h \
	analyzers/diagnose/failures.c analyzers/diagnose/failures.h analyzers/diagnose/hangs.c \
	analyzers/diagnose/meetings.c analyzers/diagnose/mismatches.c \
	analyzers/diagnose/roots.c analyzers/diagnose/roots.h analyzers/diagnose/doubts.c analyzers/diagnose/silences.c analyzers/diagnose/stops.c \
	analyzers/diagnose/wait_graph.c analyzers/diagnose/wait_graph.h \
	analyzers/diagnose/wait_words.c analyzers/diagnose/waiting.h \
	analyzers/diagnose/waits.c analyzers/diagnose/waits.h \
	analyzers/diagnose/divergence.c analyzers/diagnose/divergence.h \
	analyzers/model/history.c analyzers/model/history.h \
	analyzers/model/rough_clocks.c analyzers/model/rough_clocks.h \
	analyzers/model/twins.c analyzers/model/twins.h \
	analyzers/model/host.c analyzers/model/host.h \
	analyzers/model/in_flight.c analyzers/model/in_flight.h
TESTS += tests/analyzers/test_divergence.py tests/analyzers/test_failures.py
