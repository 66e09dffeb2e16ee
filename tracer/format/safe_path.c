#include "tracer/format/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 8,
    OPEN_FOLDER = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

static int walk(int from, char *path, bool create, int links_left);

static int follow_link(int parent, const char *name, int links_left)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(parent, name, target, sizeof target - 1);
    if (size < 0) {
        errno = ENOTDIR;
        return -1;
    }
    target[size] = '\0';
    struct stat status;
    if (links_left == 0 || fstat(parent, &status) != 0 || status.st_mode & (S_IWGRP | S_IWOTH)) {
        errno = ELOOP;
        return -1;
    }
    return walk(parent, target, false, links_left - 1);
}

static int enter(int parent, const char *name, bool create, int links_left)
{
    int child = openat(parent, name, OPEN_FOLDER);
    if (child < 0 && errno == ENOENT && create &&
        (mkdirat(parent, name, 0700) == 0 || errno == EEXIST))
        child = openat(parent, name, OPEN_FOLDER);
    if (child < 0 && errno == ENOTDIR)
        return follow_link(parent, name, links_left);
    return child;
}

static int walk(int from, char *path, bool create, int links_left)
{
    int folder = openat(from, *path == '/' ? "/" : ".", OPEN_FOLDER);
    char *rest = NULL;
    for (char *name = strtok_r(path, "/", &rest); name && folder >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int child = enter(folder, name, create, links_left);
        int error = errno;
        close(folder);
        errno = error;
        folder = child;
    }
    return folder;
}

int safe_path_open_directory(const char *path, bool create)
{
    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return walk(AT_FDCWD, copy, create, MAX_LINKS);
}
