libanalyzers_a_SOURCES += analyzers/model/aspects.c analyzers/model/aspects.h analyzers/diagnose/hazard_causes.h
