/* The ways in which the job makes and changes communicators. */
#include "tests/scenarios/job/job.h"

#include <dlfcn.h>

#define POLL_US 50

/* For functions that the installed NCCL may lack. */
static void *find_or_skip(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    if (!function)
        quit(EXIT_SKIP, "this NCCL has no %s", name);
    return function;
}

static ncclUniqueId await_id(const struct shared_id *shared)
{
    while (!shared->ready)
        sleep_us(1000);
    return shared->id;
}

static ncclUniqueId share_new_id(const struct rank *rank, int maker, struct shared_id *shared)
{
    if (rank->id == maker) {
        NCCL(ncclGetUniqueId(&shared->id));
        shared->ready = true;
    }
    return await_id(shared);
}

/* Makes the first `size` global ranks the world. The caller supplies the communicator. */
static ncclComm_t *new_world(struct rank *rank, int size)
{
    struct team *team = &rank->teams[rank->team_count++];
    team->size = size;
    team->index = rank->id;
    for (int id = 0; id < size; id++)
        team->members[id] = id;
    rank->world = team;
    return &team->comm;
}

void team_await(const struct team *team)
{
    for (ncclResult_t state;; sleep_us(POLL_US)) {
        NCCL(ncclCommGetAsyncError(team->comm, &state));
        check_nccl(state, "a non-blocking call");
        if (state == ncclSuccess)
            return;
    }
}

const struct team *team_split(struct rank *rank, const struct team *parent, int (*color)(int id))
{
    struct team *team = &rank->teams[rank->team_count++];
    for (int i = 0; i < parent->size; i++) {
        int id = parent->members[i];
        if (id == rank->id)
            team->index = team->size;
        if (color(id) == color(rank->id))
            team->members[team->size++] = id;
    }
    NCCL(ncclCommSplit(parent->comm, color(rank->id), rank->id, &team->comm, NULL));
    team_await(parent);
    if (color(rank->id) == NCCL_SPLIT_NOCOLOR)
        return NULL;
    /* With a non-blocking parent, one of NCCL's threads writes the handle. */
    while (!__atomic_load_n(&team->comm, __ATOMIC_ACQUIRE))
        sleep_us(POLL_US);
    team_await(team);
    return team;
}

static void init_first_ranks(struct rank *rank, int size)
{
    ncclUniqueId id = share_new_id(rank, 0, &board->ids[0]);
    NCCL(ncclCommInitRank(new_world(rank, size), size, id, rank->id));
}

void world_init(struct rank *rank)
{
    init_first_ranks(rank, options.ranks);
}

void world_init_nonblocking(struct rank *rank)
{
    ncclUniqueId id = share_new_id(rank, 0, &board->ids[0]);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t *comm = new_world(rank, options.ranks);
    NCCL(ncclCommInitRankConfig(comm, options.ranks, id, rank->id, &config));
    team_await(rank->world);
}

void world_init_scalable(struct rank *rank)
{
    ncclUniqueId ids[2];
    int count = options.ranks > 1 ? 2 : 1;
    for (int i = 0; i < count; i++)
        ids[i] = share_new_id(rank, i * (options.ranks + 1) / 2, &board->ids[i]);
    ncclComm_t *comm = new_world(rank, options.ranks);
    NCCL(ncclCommInitRankScalable(comm, options.ranks, rank->id, count, ids, NULL));
}

void world_init_all(struct rank *ranks)
{
    ncclComm_t comms[MAX_RANKS];
    int devices[MAX_RANKS], device_count;
    CUDA(cuDeviceGetCount(&device_count));
    for (int id = 0; id < options.ranks; id++)
        devices[id] = id % device_count;
    NCCL(ncclCommInitAll(comms, options.ranks, devices));
    for (int id = 0; id < options.ranks; id++)
        *new_world(&ranks[id], options.ranks) = comms[id];
}

static int last_rank(void)
{
    if (options.ranks < 2)
        quit(EXIT_SKIP, "this pattern needs two ranks");
    return options.ranks - 1;
}

void world_init_without_last(struct rank *rank)
{
    find_or_skip("ncclCommGrow");
    if (rank->id == last_rank())
        rank->step = options.steps / 2;
    else
        init_first_ranks(rank, last_rank());
}

void world_grow(struct rank *rank)
{
    ncclResult_t (*get_id)(ncclComm_t, ncclUniqueId *) = find_or_skip("ncclCommGetUniqueId");
    ncclResult_t (*grow)(ncclComm_t, int, const ncclUniqueId *, int, ncclComm_t *, ncclConfig_t *) =
        find_or_skip("ncclCommGrow");
    ncclComm_t old = rank->world ? rank->world->comm : NULL;
    struct shared_id *shared = &board->ids[1];
    if (rank->id == 0) {
        NCCL(get_id(old, &shared->id));
        shared->ready = true;
    }
    ncclUniqueId id = await_id(shared);
    NCCL(grow(old, options.ranks, rank->id == 0 || !old ? &id : NULL, old ? -1 : rank->id,
              new_world(rank, options.ranks), NULL));
}

void world_shrink(struct rank *rank)
{
    int excluded = last_rank();
    ncclComm_t old = rank->world->comm;
    if (rank->id == excluded)
        rank->world = NULL;
    else
        NCCL(ncclCommShrink(old, &excluded, 1, new_world(rank, options.ranks - 1), NULL,
                            NCCL_SHRINK_DEFAULT));
}

static int all_together(int id)
{
    (void)id;
    return 0;
}

const struct team *team_duplicate(struct rank *rank)
{
    return team_split(rank, rank->world, all_together);
}

const struct team *team_init_again(struct rank *rank)
{
    struct team *team = &rank->teams[rank->team_count++];
    *team = *rank->world;
    ncclUniqueId id = share_new_id(rank, 0, &board->ids[1]);
    NCCL(ncclCommInitRank(&team->comm, team->size, id, team->index));
    return team;
}

void world_revoke(struct rank *rank)
{
    ncclResult_t (*revoke)(ncclComm_t, int) = find_or_skip("ncclCommRevoke");
    /* Revoking stops this rank's transport, which a peer's last operation may still need. */
    board->synchronised++;
    while (board->synchronised < options.ranks)
        sleep_us(POLL_US);
    NCCL(revoke(rank->world->comm, 0));
    rank->world = team_duplicate(rank);
}
