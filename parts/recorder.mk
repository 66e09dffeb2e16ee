libanalyzers_a_SOURCES += \
	analyzers/read/document.c analyzers/read/document.h analyzers/read/pickle.c \
	analyzers/read/pickle.h analyzers/read/recorder.h analyzers/read/recorder_dump.c \
	analyzers/read/recorder_entries.c analyzers/read/recorder_groups.c \
	analyzers/read/recorder_records.c analyzers/read/recorder_sets.c \
	analyzers/read/recorder_sites.c analyzers/read/tree.c analyzers/read/tree.h
TESTS += tests/analyzers/test_recorder.py tests/analyzers/test_recorder_input.py
