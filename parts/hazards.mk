libanalyzers_a_SOURCES += analyzers/model/aspects.c analyzers/model/aspects.h analyzers/diagnose/hazard_causes.h
libformat_a_SOURCES += tracer/format/payload.h
if LIBRARY
liblaggard_so_SOURCES += interpose/errors.c interpose/errors.h interpose/memory.c interpose/memory.h \
	tracer/blocking.c tracer/blocking.h interpose/checks.c interpose/checks.h \
	tracer/gpu/device_log.c tracer/gpu/device_log.h tracer/gpu/scan_kernels.c \
	tracer/gpu/scan_kernels.h tracer/gpu/scans.c tracer/gpu/scans.h tracer/gpu/slots.c \
	tracer/gpu/slots.h
endif
