// Changes to the environment through the C library. Programs such as bash define their own setenv,
// which corrupts their variables if it is called before main.
#pragma once

#include <stdlib.h>

// Looked up at load, so that no change waits for the loader's lock.
extern struct environment {
    __typeof__(putenv) *put;
    __typeof__(setenv) *set;
    __typeof__(unsetenv) *unset;
} environment;
