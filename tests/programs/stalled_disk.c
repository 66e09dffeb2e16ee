// Preloaded to make every write to a segment hang for as long as the file $STALL_WHILE exists.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void *bytes, size_t size)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", file);
    const char *flag = getenv("STALL_WHILE");
    if (flag && readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".lgt"))
        while (access(flag, F_OK) == 0)
            usleep(10000);
    return syscall(SYS_write, file, bytes, size);
}
