libformat_a_SOURCES += tracer/format/records_policy.h tracer/policy/version.c tracer/policy/version.h
libanalyzers_a_SOURCES += analyzers/diagnose/configuration.c analyzers/diagnose/config_causes.h analyzers/model/configuration.c analyzers/model/configuration.h
laggard_SOURCES += analyzers/cli/policy.c
if LIBRARY
liblaggard_so_SOURCES += interpose/nccl_conf.c interpose/nccl_conf.h interpose/policy.c interpose/policy.h
endif
