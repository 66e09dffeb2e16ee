AC_INIT([laggard], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

AC_ARG_ENABLE([library],
  [AS_HELP_STRING([--disable-library], [build the analyzers alone, with no NVIDIA header])],
  [], [enable_library=yes])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda=DIR], [where include/cuda.h is @<:@/usr/local/cuda@:>@])],
  [], [with_cuda=${CUDA_HOME:-/usr/local/cuda}])
AC_ARG_WITH([nccl], [AS_HELP_STRING([--with-nccl=DIR], [where include/nccl.h is])])

WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

PKG_CHECK_MODULES([ANALYZER], [glib-2.0 >= 2.64 jansson >= 2.12 libzstd >= 1.4 zlib libdw libelf])
# For its demangler. The compiler itself needs this library, so it needs no package of its own.
ANALYZER_LIBS="$ANALYZER_LIBS -l:libstdc++.so.6"
ANALYZER_CFLAGS=$(echo " $ANALYZER_CFLAGS" | sed 's/ -I/ -isystem /g')
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AC_PATH_PROG([PYTEST], [pytest], [pytest])

AS_IF([test "$enable_library" = yes], [
  for dir in "$with_nccl" "$with_cuda" "$with_cuda/extras/CUPTI"; do
    AS_IF([test -n "$dir" && test -d "$dir/include"],
      [NVIDIA_CPPFLAGS="$NVIDIA_CPPFLAGS -isystem $dir/include"])
  done
  user_cppflags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $NVIDIA_CPPFLAGS"
  AC_CHECK_HEADERS([cuda.h cupti.h nccl.h], [],
    [AC_MSG_ERROR([$ac_header is missing. Give --with-cuda and --with-nccl, let ./bootstrap build
fetch the headers, or build the analyzers alone with --disable-library.])])
  CPPFLAGS=$user_cppflags
])
AC_SUBST([NVIDIA_CPPFLAGS])

AM_CONDITIONAL([LIBRARY], [test "$enable_library" = yes])
AM_CONDITIONAL([CMOCKA], [test "$have_cmocka" = yes])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
