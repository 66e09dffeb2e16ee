/* The ways to make a communicator. Each works out a name under which its ranks meet. */
#include "tests/standin/nccl/library.h"

#define NO_ROOM                                                                                    \
    "Error while creating shared memory segment /dev/shm/nccl-standin (size 4194304), "            \
    "error: No space left on device (28)"

enum lineage {
    SPLIT = 1,
    SHRINK,
    GROW,
};

static uint64_t child_name(ncclComm_t parent, enum lineage lineage, uint64_t detail)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    return (parent->endpoint->fabric->key * odd + lineage) * odd + detail;
}

/* An id starts with the name. The rest is noise, so that no two are equal. */
static void make_id(ncclUniqueId *id, uint64_t name)
{
    const uint64_t words[] = {name, random_key()};
    memset(id, 0, sizeof *id);
    memcpy(id, words, sizeof words);
}

static uint64_t name_in(const ncclUniqueId *id)
{
    uint64_t name;
    memcpy(&name, id, sizeof name);
    return name;
}

static bool is_blocking(const ncclConfig_t *config, bool fallback)
{
    return config && config->blocking != NCCL_CONFIG_UNDEF_INT ? config->blocking : fallback;
}

static ncclResult_t join(ncclComm_t comm, uint64_t name, const atomic_bool *stop)
{
    comm->endpoint->fabric = fabric_join(name, comm->endpoint->size, stop);
    return comm->endpoint->fabric ? ncclSuccess : library_fail(ncclSystemError, "cannot join");
}

static ncclResult_t run_init(const struct task *task)
{
    return join(task->comm, task->name, &task->comm->aborted);
}

/* The handle is written at once, before the communicator is ready. */
static ncclResult_t init(ncclComm_t *comm, uint64_t name, int rank, int size, CUdevice device,
                         bool blocking)
{
    if (!comm || rank < 0 || rank >= size || size > MAX_RANKS)
        return group_fail(library_fail(ncclInvalidArgument, "invalid handle, rank or size"));
    library_init();
    if (library_trouble == TROUBLE_NO_MEMORY)
        return group_fail(library_fail(ncclUnhandledCudaError, "Cuda failure 2 'out of memory'"));
    if (!fabric_has_room())
        return group_fail(library_fail(ncclSystemError, NO_ROOM));
    *comm = comm_new(device, rank, size, blocking);
    return group_add_task(&(struct task){.run = run_init, .comm = *comm, .name = name});
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    if (!id)
        return ncclInvalidArgument;
    library_init();
    make_id(id, random_key());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    return init(comm, name_in(&id), rank, size, device_current(), true);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    return init(comm, name_in(&id), rank, size, device_current(), is_blocking(config, true));
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config)
{
    if (id_count < 1 || id_count > size || !ids)
        return group_fail(library_fail(ncclInvalidArgument, "invalid ids"));
    return init(comm, name_in(ids), rank, size, device_current(), is_blocking(config, true));
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices)
{
    ncclUniqueId id;
    ncclResult_t result = comms && size > 0 ? ncclGetUniqueId(&id) : ncclInvalidArgument;
    if (result)
        return result;
    group_start();
    for (int rank = 0; rank < size; rank++)
        init(&comms[rank], name_in(&id), rank, size, devices ? devices[rank] : rank, true);
    return group_end();
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id)
{
    ncclResult_t result = id ? comm_check_ready(comm) : ncclInvalidArgument;
    if (!result)
        make_id(id, child_name(comm, GROW, 0));
    return result;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *grown, ncclConfig_t *config)
{
    if (!comm && id)
        return init(grown, name_in(id), rank, size, device_current(), is_blocking(config, true));
    ncclResult_t result = comm && rank == -1 ? comm_check_ready(comm) : ncclInvalidArgument;
    if (result)
        return group_fail(result);
    return init(grown, child_name(comm, GROW, 0), comm->endpoint->rank, size, comm->device,
                is_blocking(config, comm->blocking));
}

/* The handle is written last, by whichever thread runs this. */
static ncclResult_t run_child(const struct task *task)
{
    ncclComm_t child = comm_new(task->comm->device, task->rank, task->size, task->child_blocking);
    ncclResult_t result = join(child, task->name, &task->comm->aborted);
    if (result)
        comm_free(child);
    else
        __atomic_store_n(task->child, child, __ATOMIC_RELEASE);
    return result;
}

static ncclResult_t run_split(const struct task *task)
{
    ncclComm_t parent = task->comm;
    const struct endpoint *self = parent->endpoint;
    struct split_choice mine = task->choice, *all = self->fabric->choices[parent->splits++ % 2];
    all[self->rank] = mine;
    if (!fabric_meet(self->fabric, &self->fabric->split_arrivals, self->size, &parent->aborted))
        return library_fail(ncclSystemError, "aborted during a split");
    if (mine.color == NCCL_SPLIT_NOCOLOR)
        return ncclSuccess;

    struct task child = *task;
    child.name = child_name(parent, SPLIT, mine.color);
    for (int rank = 0; rank < self->size; rank++) {
        if (all[rank].color != mine.color)
            continue;
        child.size++;
        child.rank += all[rank].key < mine.key || (all[rank].key == mine.key && rank < self->rank);
    }
    return run_child(&child);
}

/* Like the real ones, Split and Shrink say ncclSuccess while a non-blocking parent is at work. */
static ncclResult_t start_child(struct task task, ncclComm_t *child, const ncclConfig_t *config)
{
    *child = NULL;
    task.child = child;
    task.child_blocking = is_blocking(config, task.comm->blocking);
    ncclResult_t result = group_add_task(&task);
    return result == ncclInProgress ? ncclSuccess : result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *child,
                           ncclConfig_t *config)
{
    ncclResult_t result = child ? comm_check_ready(comm) : ncclInvalidArgument;
    if (result)
        return group_fail(result);
    struct task task = {.run = run_split, .comm = comm, .choice = {color, key}};
    return start_child(task, child, config);
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int excluded_count, ncclComm_t *child,
                            ncclConfig_t *config, int flags)
{
    ncclResult_t result =
        child && excluded && excluded_count > 0 ? comm_check_ready(comm) : ncclInvalidArgument;
    if (result)
        return group_fail(result);
    struct endpoint *self = comm->endpoint;
    struct task task = {.run = run_child, .comm = comm, .rank = self->rank, .size = self->size};
    uint64_t gone = 0;
    for (int i = 0; i < excluded_count; i++) {
        int rank = excluded[i];
        if (rank < 0 || rank >= self->size || rank == self->rank || (gone >> rank & 1))
            return group_fail(library_fail(ncclInvalidArgument, "invalid exclusion"));
        gone |= 1ULL << rank;
        task.size--;
        task.rank -= rank < self->rank;
    }
    if (flags & NCCL_SHRINK_ABORT)
        self->halted = true;
    task.name = child_name(comm, SHRINK, gone);
    return start_child(task, child, config);
}
