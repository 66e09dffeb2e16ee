#include "tracer/format/spool_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/format/safe_path.h"
#include "tracer/settings.h"

struct clock_map spool_clock(const struct spool_header *spool)
{
    const struct clock_pair *recent = &spool->recent[spool->beats % 2];
    struct clock_map map = {recent->ticks, recent->nanos, 1};
    int64_t ticks = (int64_t)((uint64_t)map.ticks - (uint64_t)spool->first.ticks);
    int64_t nanos = (int64_t)((uint64_t)map.nanos - (uint64_t)spool->first.nanos);
    if (ticks > 0 && nanos > 0)
        map.nanos_per_tick = (double)nanos / (double)ticks;
    return map;
}

int64_t clock_map_nanos(const struct clock_map *map, int64_t ticks)
{
    double since = (double)(int64_t)((uint64_t)ticks - (uint64_t)map->ticks) * map->nanos_per_tick;
    uint64_t nanos = (uint64_t)map->nanos + (fabs(since) < 1e18 ? (uint64_t)(int64_t)since : 0);
    return (int64_t)(nanos & (UINT64_MAX >> 2));
}

void clock_map_apply(const struct clock_map *map, struct record *record)
{
    const struct record_layout *layout = record_layout(record->type);
    for (unsigned i = 0; i < layout->field_count; i++)
        if (layout->field_kinds[i] == FIELD_TICKS)
            record->field[i] = clock_map_nanos(map, record->field[i]);
}

struct ring spool_ring(struct spool_header *spool, unsigned index)
{
    struct ring_state *state = &spool->rings[index];
    return (struct ring){state, (_Atomic uint64_t *)((char *)spool + state->offset),
                         state->capacity};
}

bool spool_place(unsigned index, char path[PATH_MAX])
{
    const char *places[SPOOL_PLACES] = {setting_text(SETTING_SPOOL), getenv("XDG_RUNTIME_DIR"),
                                        "/dev/shm"};
    // A chosen place is the only one, so that nothing is left where the user does not look.
    if (!places[index] || !*places[index] || (index > 0 && *places[0]))
        return false;
    return snprintf(path, PATH_MAX, "%s/laggard-%u", places[index], geteuid()) < PATH_MAX;
}

int spool_open_folder(const char *path, bool create)
{
    int folder = safe_path_open_directory(path, create);
    struct stat status;
    if (folder >= 0 && (fstat(folder, &status) != 0 || status.st_uid != geteuid() ||
                        status.st_mode & (S_IWGRP | S_IWOTH))) {
        close(folder);
        return -1;
    }
    return folder;
}

bool spool_is_abandoned(int file)
{
    return flock(file, LOCK_SH | LOCK_NB) == 0;
}
