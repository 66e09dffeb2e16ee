# What the library and the analyzers share: the record format, the policy and the settings.
noinst_LIBRARIES += libformat.a
libformat_a_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(ANALYZER_CFLAGS)
libformat_a_SOURCES = \
	tracer/settings.c tracer/settings.h \
	tracer/format/frame.h tracer/format/frame_decode.c tracer/format/frame_encode.c \
	tracer/format/frame_header.c tracer/format/free_space.h tracer/format/hash.h \
	tracer/format/launcher.h tracer/format/payload.h tracer/format/record.c \
	tracer/format/record.h tracer/format/record_table.h tracer/format/ring.c \
	tracer/format/ring.h tracer/format/safe_path.c tracer/format/safe_path.h \
	tracer/format/spool_file.c tracer/format/spool_file.h tracer/format/vocabulary.h \
	tracer/policy/conditions.c tracer/policy/conditions.h tracer/policy/lint.c \
	tracer/policy/lint.h tracer/policy/markers.c tracer/policy/markers.h \
	tracer/policy/name_table.h tracer/policy/names.c tracer/policy/names.h \
	tracer/policy/nccl_conf.c tracer/policy/nccl_conf.h tracer/policy/plan.c \
	tracer/policy/plan.h tracer/policy/rules.c tracer/policy/rules.h tracer/policy/scan.c \
	tracer/policy/scan.h tracer/policy/version.c tracer/policy/version.h

tracer_sources = \
	tracer/background.c tracer/background.h tracer/blocking.c tracer/blocking.h tracer/clock.c \
	tracer/clock.h tracer/drain.c tracer/drain.h tracer/journal.c tracer/journal.h \
	tracer/loader.c tracer/loader.h tracer/rdma.c tracer/rdma.h tracer/retention.c \
	tracer/retention.h tracer/segments.c tracer/segments.h tracer/session.c tracer/session.h \
	tracer/sites.c tracer/sites.h tracer/small_file.h tracer/spool.c tracer/spool.h \
	tracer/spool_leftovers.c tracer/spool_leftovers.h tracer/warn.c tracer/warn.h \
	tracer/writer.c tracer/writer.h \
	tracer/gpu/clock_fit.h tracer/gpu/cupti_clock.c tracer/gpu/cupti_clock.h \
	tracer/gpu/device_log.c tracer/gpu/device_log.h tracer/gpu/driver.c tracer/gpu/driver.h \
	tracer/gpu/event_marks.c tracer/gpu/event_marks.h tracer/gpu/gpu.c tracer/gpu/gpu.h \
	tracer/gpu/graph_marks.c tracer/gpu/graph_marks.h tracer/gpu/scan_kernels.c \
	tracer/gpu/scan_kernels.h tracer/gpu/scans.c tracer/gpu/scans.h tracer/gpu/slots.c \
	tracer/gpu/slots.h \
	tracer/stacks/activity.c tracer/stacks/activity.h tracer/stacks/cfi.c tracer/stacks/cfi.h \
	tracer/stacks/evidence.c tracer/stacks/evidence.h tracer/stacks/objects.c \
	tracer/stacks/objects.h tracer/stacks/peek.c tracer/stacks/peek.h tracer/stacks/peers.c \
	tracer/stacks/peers.h tracer/stacks/python.c tracer/stacks/python.h \
	tracer/stacks/python_layout.h tracer/stacks/python_lines.c tracer/stacks/python_lines.h \
	tracer/stacks/python_sites.c tracer/stacks/python_sites.h tracer/stacks/signals.c \
	tracer/stacks/signals.h tracer/stacks/snapshot.c tracer/stacks/snapshot.h \
	tracer/stacks/stall_schedule.h tracer/stacks/tasks.c tracer/stacks/tasks.h \
	tracer/stacks/unwind.c tracer/stacks/unwind.h tracer/stacks/watcher.c \
	tracer/stacks/watcher.h
