libformat_a_SOURCES += tracer/format/records_stacks.h
libanalyzers_a_SOURCES += analyzers/diagnose/stacks.c analyzers/diagnose/site_words.c analyzers/diagnose/site_words.h analyzers/model/code.c analyzers/model/code.h
if LIBRARY
liblaggard_so_SOURCES += tracer/sites.c tracer/sites.h
endif
