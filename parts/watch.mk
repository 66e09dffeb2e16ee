libanalyzers_a_SOURCES += \
	analyzers/model/live.c analyzers/model/live.h analyzers/model/reading.c \
	analyzers/model/reading.h analyzers/render/live_view.c analyzers/render/live_view.h
laggard_SOURCES += \
	analyzers/cli/verdict.h analyzers/cli/watch.c analyzers/cli/watch.h \
	analyzers/cli/watch_hooks.c analyzers/cli/watch_look.c analyzers/cli/watch_news.c
TESTS += tests/analyzers/test_watch.py
if LIBRARY
TESTS += tests/scenarios/test_live.py
endif
