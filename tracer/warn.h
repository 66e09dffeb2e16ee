// One line on standard error, at most once per place in the source.
#pragma once

#include <stdatomic.h>

__attribute__((format(printf, 1, 2))) void warn_now(const char *format, ...);

#define WARN_ONCE(...)                                                                             \
    do {                                                                                           \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                                \
        if (!atomic_flag_test_and_set(&said))                                                      \
            warn_now(__VA_ARGS__);                                                                 \
    } while (0)
