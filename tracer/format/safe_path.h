// Reaching the folders that Laggard writes in, without trusting their neighbours.
#pragma once

#include <stdbool.h>

// Returns a descriptor for openat, or -1 with errno set. Missing folders are made private, if
// `create`. A symbolic link in a folder that others can write to gives ELOOP.
int safe_path_open_directory(const char *path, bool create);
