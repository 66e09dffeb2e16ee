libanalyzers_a_SOURCES += analyzers/diagnose/slowdown_causes.h
libanalyzers_a_SOURCES += analyzers/diagnose/stragglers.c analyzers/model/clocks.c analyzers/model/clocks.h analyzers/model/lateness.c analyzers/model/lateness.h analyzers/model/statistics.h
