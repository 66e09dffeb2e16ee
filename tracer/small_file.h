#pragma once

#include <fcntl.h>
#include <unistd.h>

// Reads the start of a /proc or /sys file as a string, which is empty on failure.
static inline void small_file_read(const char *path, char *text, size_t capacity)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[size > 0 ? size : 0] = '\0';
    if (file >= 0)
        close(file);
}
