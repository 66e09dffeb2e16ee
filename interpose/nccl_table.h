// Every intercepted NCCL function, declared once. Wrappers, dlsym answers and the trace's names
// derive from it. tests/nccl_ignored.txt lists the functions that are left alone.
#pragma once

// clang-format off
#define COMM_STREAM ncclComm_t comm, cudaStream_t stream
#define BUFFERS const void *send, void *receive, size_t count, ncclDataType_t type
#define BUFFER_ARGS send, receive, count, type
#define ON_STREAM .comm = comm, .stream = stream, .count = count, .datatype = type
#define BETWEEN ON_STREAM, .send = send, .receive = receive

// A collective, and its twin with a trailing per-call configuration.
#define COLLECTIVE(F, name, operation, parameters, arguments, ...) \
    F(name, operation, (UNWRAP parameters), (UNWRAP arguments), __VA_ARGS__) \
    F(name##Config, operation, (UNWRAP parameters, const void *config), \
      (UNWRAP arguments, config), __VA_ARGS__)
#define UNWRAP(...) __VA_ARGS__
#define CREATES(...) .request = &(const struct comm_request){__VA_ARGS__}

// F(name without "nccl", operation, (parameters), (arguments), fields of struct call...)
#define NCCL_TABLE(F) \
    COLLECTIVE(F, AllReduce, ALL_REDUCE, (BUFFERS, ncclRedOp_t op, COMM_STREAM), \
               (BUFFER_ARGS, op, comm, stream), BETWEEN, .reduction = op) \
    COLLECTIVE(F, ReduceScatter, REDUCE_SCATTER, (BUFFERS, ncclRedOp_t op, COMM_STREAM), \
               (BUFFER_ARGS, op, comm, stream), BETWEEN, .reduction = op) \
    COLLECTIVE(F, Reduce, REDUCE, (BUFFERS, ncclRedOp_t op, int root, COMM_STREAM), \
               (BUFFER_ARGS, op, root, comm, stream), BETWEEN, .reduction = op, .peer = root) \
    COLLECTIVE(F, AllGather, ALL_GATHER, (BUFFERS, COMM_STREAM), \
               (BUFFER_ARGS, comm, stream), BETWEEN) \
    COLLECTIVE(F, AlltoAll, ALL_TO_ALL, (BUFFERS, COMM_STREAM), \
               (BUFFER_ARGS, comm, stream), BETWEEN) \
    COLLECTIVE(F, Broadcast, BROADCAST, (BUFFERS, int root, COMM_STREAM), \
               (BUFFER_ARGS, root, comm, stream), BETWEEN, .peer = root) \
    COLLECTIVE(F, Gather, GATHER, (BUFFERS, int root, COMM_STREAM), \
               (BUFFER_ARGS, root, comm, stream), BETWEEN, .peer = root) \
    COLLECTIVE(F, Scatter, SCATTER, (BUFFERS, int root, COMM_STREAM), \
               (BUFFER_ARGS, root, comm, stream), BETWEEN, .peer = root) \
    F(Bcast, BROADCAST, (void *buffer, size_t count, ncclDataType_t type, int root, COMM_STREAM), \
      (buffer, count, type, root, comm, stream), \
      ON_STREAM, .send = buffer, .receive = buffer, .peer = root) \
    F(Send, SEND, (const void *send, size_t count, ncclDataType_t type, int peer, COMM_STREAM), \
      (send, count, type, peer, comm, stream), ON_STREAM, .send = send, .peer = peer) \
    F(Recv, RECEIVE, (void *receive, size_t count, ncclDataType_t type, int peer, COMM_STREAM), \
      (receive, count, type, peer, comm, stream), ON_STREAM, .receive = receive, .peer = peer) \
    F(PutSignal, ONE_SIDED, \
      (const void *send, size_t count, ncclDataType_t type, int peer, void *window, size_t offset, \
       int signal, int context, unsigned flags, COMM_STREAM), \
      (send, count, type, peer, window, offset, signal, context, flags, comm, stream), \
      ON_STREAM, .send = send, .receive = window, .peer = peer) \
    F(Signal, ONE_SIDED, (int peer, int signal, int context, unsigned flags, COMM_STREAM), \
      (peer, signal, context, flags, comm, stream), .comm = comm, .stream = stream, .peer = peer) \
    F(WaitSignal, ONE_SIDED, (int count, void *signals, COMM_STREAM), \
      (count, signals, comm, stream), .comm = comm, .stream = stream, .count = count) \
    \
    F(GroupStart, GROUP_START, (void), (), .comm = NULL) \
    F(GroupEnd, GROUP_END, (void), (), .comm = NULL) \
    F(GroupSimulateEnd, GROUP_DISCARD, (void *info), (info), .comm = NULL) \
    \
    F(GetUniqueId, CREATE, (ncclUniqueId *id), (id), .comm = NULL) \
    F(CommInitRank, CREATE, (ncclComm_t *made, int size, ncclUniqueId id, int rank), \
      (made, size, id, rank), CREATES(ORIGIN_UNIQUE_ID, made, .id = &id, .size = size, .rank = rank)) \
    F(CommInitRankConfig, CREATE, \
      (ncclComm_t *made, int size, ncclUniqueId id, int rank, ncclConfig_t *config), \
      (made, size, id, rank, config), \
      CREATES(ORIGIN_UNIQUE_ID, made, config, .id = &id, .size = size, .rank = rank)) \
    F(CommInitRankScalable, CREATE, \
      (ncclComm_t *made, int size, int rank, int id_count, ncclUniqueId *ids, ncclConfig_t *config), \
      (made, size, rank, id_count, ids, config), \
      CREATES(ORIGIN_UNIQUE_ID, made, config, id_count > 0 ? ids : NULL, .size = size, .rank = rank)) \
    F(CommInitAll, CREATE, (ncclComm_t *made, int size, const int *devices), \
      (made, size, devices), CREATES(ORIGIN_LOCAL, made, .size = size, .list = devices)) \
    F(CommSplit, CREATE, \
      (ncclComm_t comm, int colour, int key, ncclComm_t *made, ncclConfig_t *config), \
      (comm, colour, key, made, config), \
      .comm = comm, .peer = key, CREATES(ORIGIN_SPLIT, made, config, .colour = colour)) \
    F(CommShrink, CREATE, \
      (ncclComm_t comm, int *excluded, int count, ncclComm_t *made, ncclConfig_t *config, int flags), \
      (comm, excluded, count, made, config, flags), .comm = comm, .count = count, .peer = flags, \
      CREATES(ORIGIN_SHRINK, made, config, .list = excluded, .list_size = count)) \
    F(CommGetUniqueId, OTHER, (ncclComm_t comm, ncclUniqueId *id), (comm, id), \
      .comm = comm, .grow_id = id) \
    F(CommGrow, CREATE, \
      (ncclComm_t comm, int size, const ncclUniqueId *id, int rank, ncclComm_t *made, \
       ncclConfig_t *config), (comm, size, id, rank, made, config), .comm = comm, \
      CREATES(comm ? ORIGIN_GROW : ORIGIN_JOIN, made, config, id, .size = size, .rank = rank)) \
    F(CommFinalize, OTHER, (ncclComm_t comm), (comm), .comm = comm) \
    F(CommDestroy, DESTROY, (ncclComm_t comm), (comm), .comm = comm) \
    F(CommAbort, ABORT, (ncclComm_t comm), (comm), .comm = comm) \
    F(CommRevoke, REVOKE, (ncclComm_t comm, int flags), (comm, flags), .comm = comm, .peer = flags) \
    F(CommSuspend, OTHER, (ncclComm_t comm, int flags), (comm, flags), .comm = comm, .peer = flags) \
    F(CommResume, OTHER, (ncclComm_t comm), (comm), .comm = comm) \
    F(CommGetAsyncError, OTHER, (ncclComm_t comm, ncclResult_t *state), (comm, state), \
      .comm = comm, .polled = state) \
    \
    F(CommRegister, REGISTER, (ncclComm_t comm, void *buffer, size_t size, void **handle), \
      (comm, buffer, size, handle), .comm = comm, .send = buffer, .count = size, .output = handle) \
    F(CommDeregister, DEREGISTER, (ncclComm_t comm, void *handle), (comm, handle), \
      .comm = comm, .receive = handle) \
    F(CommWindowRegister, REGISTER, \
      (ncclComm_t comm, void *buffer, size_t size, void **window, int flags), \
      (comm, buffer, size, window, flags), \
      .comm = comm, .send = buffer, .count = size, .peer = flags, .output = window) \
    F(CommWindowDeregister, DEREGISTER, (ncclComm_t comm, void *window), (comm, window), \
      .comm = comm, .receive = window) \
    F(MemAlloc, OTHER, (void **buffer, size_t size), (buffer, size), \
      .count = size, .output = buffer) \
    F(MemFree, OTHER, (void *buffer), (buffer), .send = buffer)
// clang-format on

#define FUNCTION_CONSTANT(name, ...) FUNCTION_##name,
enum nccl_function {
    NCCL_TABLE(FUNCTION_CONSTANT) FUNCTION_COUNT
};
