#include "tracer/spool_leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/clock.h"

enum {
    LEFTOVERS_KEPT = 16, // two attempts of an eight-GPU host
};

struct leftover {
    int64_t modified;
    const char *name;
};

static int is_spool(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcmp(suffix, SPOOL_SUFFIX) == 0;
}

static int newest_first(const void *left, const void *right)
{
    const struct leftover *a = left, *b = right;
    return (a->modified < b->modified) - (a->modified > b->modified);
}

static bool examine(int folder, const char *name, struct leftover *leftover)
{
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat status;
    bool abandoned = spool_is_abandoned(file) && fstat(file, &status) == 0;
    close(file);
    if (abandoned)
        *leftover =
            (struct leftover){status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec, name};
    return abandoned;
}

void spool_prune_leftovers(int folder)
{
    struct dirent **entries;
    int entry_count = scandirat(folder, ".", &entries, is_spool, NULL);
    if (entry_count < 0)
        return;
    struct leftover *leftovers = calloc(entry_count + 1, sizeof *leftovers);
    if (leftovers) {
        size_t count = 0;
        for (int i = 0; i < entry_count; i++)
            count += examine(folder, entries[i]->d_name, &leftovers[count]);
        qsort(leftovers, count, sizeof *leftovers, newest_first);
        for (size_t i = LEFTOVERS_KEPT; i < count; i++)
            unlinkat(folder, leftovers[i].name, 0);
    }
    free(leftovers);
    for (int i = 0; i < entry_count; i++)
        free(entries[i]);
    free(entries);
}
