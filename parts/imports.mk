libanalyzers_a_SOURCES += \
	analyzers/read/json_stream.c analyzers/read/json_stream.h \
	analyzers/read/profile.h analyzers/read/profile_calls.c \
	analyzers/read/profile_events.c analyzers/read/profile_file.c \
	analyzers/read/profile_groups.c analyzers/read/profile_pairing.c \
	analyzers/read/profile_pairing.h analyzers/read/profile_records.c \
	analyzers/read/profile_sets.c analyzers/read/profile_window.c \
	analyzers/read/torch_terms.c analyzers/read/torch_terms.h \
	analyzers/read/transcript.c analyzers/read/transcript.h

check_PROGRAMS += tests/tools/timeline-to-trace
tests_tools_timeline_to_trace_SOURCES = \
	tests/tools/timeline.h tests/tools/timeline_csv.c tests/tools/timeline_to_trace.c
tests_tools_timeline_to_trace_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_timeline_to_trace_LDADD = $(ANALYZER_LINK)
TESTS += tests/analyzers/test_real_data.py tests/analyzers/test_timeline.py
TESTS += tests/analyzers/test_profiler.py tests/analyzers/test_profiler_input.py
