// Changes to the environment through the C library. Programs such as bash define their own setenv,
// which corrupts their variables if it is called before main.
#pragma once

#include "tracer/loader.h"

#include <dlfcn.h>
#include <stdlib.h>

#define LIBC(function) ((__typeof__(function) *)loader_lookup(RTLD_NEXT, #function))
