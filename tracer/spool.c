#include "tracer/spool.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tracer/clock.h"
#include "tracer/format/hash.h"
#include "tracer/spool_leftovers.h"
#include "tracer/warn.h"

enum {
    HEADER_BYTES = 16 << 10,
    SHM_LEFT_FOR_NCCL = 256 << 20,
};
_Static_assert(sizeof(struct spool_header) <= HEADER_BYTES, "the header overlaps the rings");

static char folder_path[PATH_MAX];
static char spool_path[PATH_MAX + 32];

static size_t ring_bytes(unsigned index)
{
    if (index == SPOOL_OVERFLOW_RING || index == SPOOL_EVIDENCE_RING)
        return 256 << 10;
    if (index >= SPOOL_FIRST_SMALL_RING || index == SPOOL_SIGNAL_RING)
        return 64 << 10;
    return index == SPOOL_DEFINITION_RING || index >= SPOOL_FIRST_MEDIUM_RING ? 1 << 20 : 4 << 20;
}

static size_t ring_offset(unsigned index)
{
    size_t offset = HEADER_BYTES;
    for (unsigned i = 0; i < index; i++)
        offset += ring_bytes(i);
    return offset;
}

static bool has_room(int folder, unsigned place, size_t size)
{
    // Growing a file past this limit would kill the job with SIGXFSZ.
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
        return false;
    struct statvfs space;
    return place != SPOOL_PLACES - 1 ||
           (fstatvfs(folder, &space) == 0 && space.f_bavail * space.f_frsize >= SHM_LEFT_FOR_NCCL);
}

static void *map_new_file(int folder, const char *name, size_t size)
{
    int file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return MAP_FAILED;
    // The mapping keeps the lock until the process is gone, so no descriptor stays open.
    // Allocating now means that no later store raises SIGBUS, or takes a page fault.
    void *memory = MAP_FAILED;
    if (flock(file, LOCK_EX) == 0 && posix_fallocate(file, 0, (off_t)size) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (memory == MAP_FAILED)
        unlinkat(folder, name, 0);
    close(file);
    return memory;
}

static void *map_spool(uint64_t process, size_t size)
{
    char name[32];
    snprintf(name, sizeof name, "%016" PRIx64 SPOOL_SUFFIX, process);
    for (unsigned place = 0; place < SPOOL_PLACES; place++) {
        char path[PATH_MAX];
        int folder = spool_place(place, path) ? spool_open_folder(path, true) : -1;
        if (folder < 0)
            continue;
        spool_prune_leftovers(folder);
        void *memory =
            has_room(folder, place, size) ? map_new_file(folder, name, size) : MAP_FAILED;
        close(folder);
        if (memory == MAP_FAILED)
            continue;
        // The job may change directory before it exits.
        if (!realpath(path, folder_path))
            snprintf(folder_path, sizeof folder_path, "%s", path);
        snprintf(spool_path, sizeof spool_path, "%s/%s", folder_path, name);
        return memory;
    }
    WARN_ONCE("no usable spool folder: a kill can lose the last 250 ms of the trace. "
              "Set LAGGARD_SPOOL to a tmpfs folder.");
    spool_path[0] = folder_path[0] = '\0';
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Random, since containers repeat host names and pids.
static uint64_t new_process_key(void)
{
    uint64_t random = 0;
    (void)!getrandom(&random, sizeof random, GRND_NONBLOCK);
    return hash_mix(hash_mix(random, getpid()), clock_nanos());
}

static void name_segments(struct spool_header *spool)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    snprintf(spool->stem, sizeof spool->stem, "%s-%d-%016" PRIx64, host, getpid(), spool->process);
}

struct spool_header *spool_create(const char *trace_directory)
{
    struct clock_pair first;
    clock_read_pair(&first);
    uint64_t process = new_process_key();
    size_t size = ring_offset(SPOOL_RINGS);
    struct spool_header *spool = map_spool(process, size);
    if (spool == MAP_FAILED)
        return NULL;
    // A child must neither write these rings nor keep their lock.
    madvise(spool, size, MADV_DONTFORK);

    spool->process = process;
    spool->first.ticks = first.ticks;
    spool->first.nanos = first.nanos;
    snprintf(spool->directory, sizeof spool->directory, "%s", trace_directory);
    name_segments(spool);
    for (unsigned i = 0; i < SPOOL_RINGS; i++) {
        spool->rings[i].offset = ring_offset(i);
        spool->rings[i].capacity = ring_bytes(i) / sizeof(uint64_t);
    }
    spool_beat(spool);
    spool->magic = SPOOL_MAGIC;
    return spool;
}

bool spool_outlives_process(void)
{
    return spool_path[0];
}

const char *spool_folder(void)
{
    return folder_path;
}

void spool_remove(void)
{
    if (spool_path[0])
        unlink(spool_path);
}

void spool_beat(struct spool_header *spool)
{
    clock_read_pair(&spool->recent[(spool->beats + 1) % 2]);
    spool->beats++;
}
