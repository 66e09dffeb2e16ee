libanalyzers_a_SOURCES += analyzers/model/aspects.c analyzers/model/aspects.h analyzers/diagnose/hazard_causes.h
if LIBRARY
liblaggard_so_SOURCES += interpose/errors.c interpose/errors.h interpose/memory.c interpose/memory.h \
	tracer/blocking.c tracer/blocking.h
endif
