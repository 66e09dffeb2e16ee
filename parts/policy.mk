libformat_a_SOURCES +=  \
	tracer/policy/conditions.c tracer/policy/conditions.h tracer/policy/lint.c \
	tracer/policy/lint.h tracer/policy/markers.c tracer/policy/markers.h \
	tracer/policy/name_table.h tracer/policy/names.c tracer/policy/names.h \
	tracer/policy/nccl_conf.c tracer/policy/nccl_conf.h tracer/policy/plan.c \
	tracer/policy/plan.h tracer/policy/rules.c tracer/policy/rules.h tracer/policy/scan.c \
	tracer/policy/scan.h tracer/policy/version.c tracer/policy/version.h
libanalyzers_a_SOURCES += analyzers/diagnose/configuration.c analyzers/diagnose/config_causes.h \
	analyzers/diagnose/config_agreement.c analyzers/diagnose/config_checks.h \
	analyzers/diagnose/config_known.c analyzers/diagnose/config_tables.c \
	analyzers/diagnose/config_tables.h \
	analyzers/model/configuration.c analyzers/model/configuration.h
laggard_SOURCES += analyzers/cli/launch_plan.c analyzers/cli/launch_plan.h analyzers/cli/policy.c
TESTS += tests/analyzers/test_configuration.py tests/analyzers/test_policy_command.py
if LIBRARY
liblaggard_so_SOURCES += interpose/builds.c interpose/builds.h interpose/policy.c \
	interpose/policy.h interpose/setting_records.c interpose/setting_records.h
check_PROGRAMS += tests/programs/renamed-rccl.so
tests_programs_renamed_rccl_so_SOURCES = tests/programs/renamed_rccl.c
tests_programs_renamed_rccl_so_LDFLAGS = -shared
endif
