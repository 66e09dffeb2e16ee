libanalyzers_a_SOURCES += analyzers/model/reading.c analyzers/model/reading.h
laggard_SOURCES += analyzers/cli/watch.c
