check_PROGRAMS += tests/standin/libcuda.so.1 tests/standin/libcupti.so.13 \
	tests/standin/libnccl.so.2 tests/standin/libnccl-other.so.2

standin_exports = tests/standin/exports.map
standin_headers = tests/standin/kernel.h tests/standin/observer.h tests/standin/support.h \
	tests/standin/trouble.h
# Their threads and kernels outlive a dlclose.
standin_ldflags = -shared -Wl,-soname,$(@F) -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/$(standin_exports)

tests_standin_libcuda_so_1_SOURCES = $(standin_exports) $(standin_headers) \
	tests/standin/cuda/capture.c \
	tests/standin/cuda/device.c \
	tests/standin/cuda/driver.h \
	tests/standin/cuda/entry_points.c \
	tests/standin/cuda/event.c \
	tests/standin/cuda/graph.c \
	tests/standin/cuda/launch.c \
	tests/standin/cuda/memory.c \
	tests/standin/cuda/module.c \
	tests/standin/cuda/ptx_kernels.c \
	tests/standin/cuda/stream.c \
	tests/standin/cuda/trap.c \
	tests/standin/cuda/virtual_memory.c
tests_standin_libcuda_so_1_LDFLAGS = $(standin_ldflags) -Wl,-Bsymbolic-functions

tests_standin_libcupti_so_13_SOURCES = $(standin_headers) \
	tests/standin/cupti/activity.c \
	tests/standin/cupti/activity.h \
	tests/standin/cupti/subscriber.c
tests_standin_libcupti_so_13_LDFLAGS = $(standin_ldflags)
tests_standin_libcupti_so_13_LDADD = tests/standin/libcuda.so.1

standin_nccl_sources = $(standin_headers) \
	tests/standin/nccl/comm.c \
	tests/standin/nccl/create.c \
	tests/standin/nccl/device.c \
	tests/standin/nccl/fabric.c \
	tests/standin/nccl/fabric.h \
	tests/standin/nccl/group.c \
	tests/standin/nccl/library.c \
	tests/standin/nccl/library.h \
	tests/standin/nccl/memory.c \
	tests/standin/nccl/operations.c \
	tests/standin/nccl/plan.c \
	tests/standin/nccl/registration.c
standin_nccl_libs = -ldl -lrt
# Without this, Clang inlines the calls that must go through the PLT.
standin_nccl_cflags = $(AM_CFLAGS) -fsemantic-interposition

tests_standin_libnccl_so_2_SOURCES = $(standin_nccl_sources)
tests_standin_libnccl_so_2_CFLAGS = $(standin_nccl_cflags)
tests_standin_libnccl_so_2_LDFLAGS = $(standin_ldflags)
tests_standin_libnccl_so_2_LDADD = $(standin_nccl_libs)

tests_standin_libnccl_other_so_2_SOURCES = $(standin_nccl_sources)
tests_standin_libnccl_other_so_2_CFLAGS = $(standin_nccl_cflags) -DSTANDIN_VERSION=22703
tests_standin_libnccl_other_so_2_LDFLAGS = $(standin_ldflags)
tests_standin_libnccl_other_so_2_LDADD = $(standin_nccl_libs)
