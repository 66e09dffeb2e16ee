libanalyzers_a_SOURCES += analyzers/read/transcript.c analyzers/read/transcript.h

check_PROGRAMS += tests/tools/timeline-to-trace
tests_tools_timeline_to_trace_SOURCES = \
	tests/tools/timeline.h tests/tools/timeline_csv.c tests/tools/timeline_to_trace.c
tests_tools_timeline_to_trace_CFLAGS = $(libanalyzers_a_CFLAGS)
tests_tools_timeline_to_trace_LDADD = $(ANALYZER_LINK)
TESTS += tests/analyzers/test_timeline.py
