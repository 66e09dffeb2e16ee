#include "tests/standin/nccl/fabric.h"
#include "tests/standin/support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t random_key(void)
{
    uint64_t key;
    if (getrandom(&key, sizeof key, 0) != sizeof key)
        abort();
    return key | 1;
}

static size_t bytes_for(int size)
{
    return sizeof(struct fabric) + sizeof(struct message) * size * (size + 2);
}

struct message *fabric_contribution(struct fabric *fabric, int size, int rank, uint64_t round)
{
    return &fabric->messages[rank * (size + 2) + round % 2];
}

struct message *fabric_mailbox(struct fabric *fabric, int size, int from, int to)
{
    return &fabric->messages[from * (size + 2) + 2 + to];
}

void fabric_ring(struct fabric *fabric)
{
    fabric->bell++;
    syscall(SYS_futex, &fabric->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void fabric_sleep(struct fabric *fabric, uint32_t heard)
{
    const struct timespec limit = {.tv_nsec = NS_PER_S / 20};
    syscall(SYS_futex, &fabric->bell, FUTEX_WAIT, heard, &limit, NULL, 0);
}

static bool await_at_least(struct fabric *fabric, const _Atomic uint64_t *value, uint64_t goal,
                           const atomic_bool *stop)
{
    for (;;) {
        uint32_t heard = fabric->bell;
        if (*value >= goal)
            return true;
        if (*stop)
            return false;
        fabric_sleep(fabric, heard);
    }
}

bool fabric_meet(struct fabric *fabric, _Atomic uint64_t *arrivals, int size,
                 const atomic_bool *stop)
{
    uint64_t before = (*arrivals)++;
    uint64_t goal = (before / size + 1) * size;
    if (before + 1 == goal)
        fabric_ring(fabric);
    return await_at_least(fabric, arrivals, goal, stop);
}

static const char *folder(void)
{
    return getenv("STANDIN_NCCL_FOLDER") ?: "/dev/shm";
}

bool fabric_has_room(void)
{
    struct statvfs space;
    return statvfs(folder(), &space) == 0 && space.f_bavail * space.f_frsize >= 4 << 20;
}

static struct fabric *map(const char *path, size_t bytes)
{
    int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    void *memory = MAP_FAILED;
    if (ftruncate(file, bytes) == 0)
        memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

struct fabric *fabric_join(uint64_t name, int size, const atomic_bool *stop)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/standin-nccl-%016" PRIx64 "-%d", folder(), name, size);
    struct fabric *fabric = map(path, bytes_for(size));
    if (fabric) {
        /* The name goes before any rank returns: nothing is left behind, and it can be reused. */
        if (++fabric->joined == (uint32_t)size) {
            unlink(path);
            fabric->key = random_key();
            fabric_ring(fabric);
        }
        if (await_at_least(fabric, &fabric->key, 1, stop))
            return fabric;
        fabric_leave(fabric, size);
    }
    unlink(path);
    return NULL;
}

void fabric_leave(struct fabric *fabric, int size)
{
    munmap(fabric, bytes_for(size));
}
