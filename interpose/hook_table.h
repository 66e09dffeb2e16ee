// Every intercepted function of the CUDA driver and of CUPTI, declared once.
#pragma once

// clang-format off
#define OK (result == 0)
#define GRID unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, unsigned bz
#define MEMORY_HANDLE CUmemGenericAllocationHandle
#define WAIT_BEGIN(on, stream) \
    struct driver_wait wait = wait_begin(hook->base, BLOCKED_ON_##on, stream, CALLER())
#define WAIT_END wait_end(&wait, result)
#define FREE_BEGIN int64_t serial = memory_serial()
#define FREE_END(address, size) if (OK) memory_freed(address, size, serial, CALLER())
#define SHARED(with, ...) if (OK) memory_shared(SHARE_WITH_##with, __VA_ARGS__, CALLER())
// The _ptsz and _ptds names take a null stream as the calling thread's.
#define OWN(stream) (per_thread && !(stream) ? CU_STREAM_PER_THREAD : (stream))

// H(symbol, name for cuGetProcAddress, CUDA version, C name, (parameters), (arguments),
//   statement before, statement after)
// H2 has the suffix of a per-thread twin after the symbol, and hooks both.
#define DRIVER_HOOKS(H, H2) \
    H("cuGetProcAddress", "cuGetProcAddress", 11030, get_address, \
      (const char *name, void **found, int version, cuuint64_t flags), \
      (name, found, version, flags), , if (OK) substitute_entry_point(name, found)) \
    H("cuGetProcAddress_v2", "cuGetProcAddress", 12000, get_address_2, \
      (const char *name, void **found, int version, cuuint64_t flags, void *status), \
      (name, found, version, flags, status), , if (OK) substitute_entry_point(name, found)) \
    \
    H2("cuLaunchKernel", "_ptsz", "cuLaunchKernel", 7000, launch, \
       (CUfunction function, GRID, unsigned shared, CUstream stream, void **parameters, void **extra), \
       (function, x, y, z, bx, by, bz, shared, stream, parameters, extra), \
       struct gpu_launch kernel = launches_begin(function, OWN(stream)), \
       launches_end(&kernel, result)) \
    H2("cuLaunchKernelEx", "_ptsz", "cuLaunchKernelEx", 11060, launch_ex, \
       (const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra), \
       (config, function, parameters, extra), \
       struct gpu_launch kernel = launches_begin(config ? function : NULL, \
                                                 config ? OWN(config->hStream) : NULL), \
       launches_end(&kernel, result)) \
    \
    H2("cuStreamEndCapture", "_ptsz", "cuStreamEndCapture", 10000, end_capture, \
       (CUstream stream, CUgraph *graph), (stream, graph), \
       cuuint64_t id = captures_before_end(OWN(stream)), \
       if (OK && graph) captures_ended(id, *graph)) \
    H("cuGraphClone", "cuGraphClone", 10000, clone_graph, (CUgraph *clone, CUgraph original), \
      (clone, original), , if (OK) captures_cloned(*clone, original)) \
    H("cuGraphAddChildGraphNode", "cuGraphAddChildGraphNode", 10000, add_child, \
      (CUgraphNode *node, CUgraph parent, const void *after, size_t count, CUgraph child), \
      (node, parent, after, count, child), , if (OK) captures_nested(parent, *node, child)) \
    H("cuGraphAddNode", "cuGraphAddNode", 12020, add_node, \
      (CUgraphNode *node, CUgraph parent, const void *after, size_t count, node_settings *settings), \
      (node, parent, after, count, settings), , \
      if (OK && IS_CHILD(settings)) captures_nested(parent, *node, settings->child)) \
    H("cuGraphAddNode_v2", "cuGraphAddNode", 12030, add_node_2, \
      (CUgraphNode *node, CUgraph parent, const void *after, const void *edges, size_t count, \
       node_settings *settings), (node, parent, after, edges, count, settings), , \
      if (OK && IS_CHILD(settings)) captures_nested(parent, *node, settings->child)) \
    H("cuGraphNodeSetParams", "cuGraphNodeSetParams", 12020, set_node, \
      (CUgraphNode node, node_settings *settings), (node, settings), , \
      if (OK && IS_CHILD(settings)) captures_child_replaced(NULL, node, settings->child)) \
    H("cuGraphExecNodeSetParams", "cuGraphExecNodeSetParams", 12020, set_exec_node, \
      (CUgraphExec exec, CUgraphNode node, node_settings *settings), (exec, node, settings), , \
      if (OK && IS_CHILD(settings)) captures_child_replaced(exec, node, settings->child)) \
    H("cuGraphExecChildGraphNodeSetParams", "cuGraphExecChildGraphNodeSetParams", 11010, set_child, \
      (CUgraphExec exec, CUgraphNode node, CUgraph child), (exec, node, child), , \
      if (OK) captures_child_replaced(exec, node, child)) \
    H("cuGraphInstantiate_v2", "cuGraphInstantiate", 11000, instantiate_2, \
      (CUgraphExec *exec, CUgraph graph, CUgraphNode *culprit, char *log, size_t size), \
      (exec, graph, culprit, log, size), , if (OK) captures_instantiated(*exec, graph, false)) \
    H("cuGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags", 11040, instantiate_flags, \
      (CUgraphExec *exec, CUgraph graph, unsigned long long flags), (exec, graph, flags), , \
      if (OK) captures_instantiated(*exec, graph, false)) \
    H2("cuGraphInstantiateWithParams", "_ptsz", "cuGraphInstantiateWithParams", 12000, \
       instantiate_params, (CUgraphExec *exec, CUgraph graph, void *settings), \
       (exec, graph, settings), , if (OK) captures_instantiated(*exec, graph, false)) \
    H("cuGraphExecUpdate", "cuGraphExecUpdate", 10020, update, \
      (CUgraphExec exec, CUgraph graph, CUgraphNode *culprit, void *outcome), \
      (exec, graph, culprit, outcome), , if (OK) captures_instantiated(exec, graph, true)) \
    H("cuGraphExecUpdate_v2", "cuGraphExecUpdate", 12000, update_2, \
      (CUgraphExec exec, CUgraph graph, void *outcome), (exec, graph, outcome), , \
      if (OK) captures_instantiated(exec, graph, true)) \
    H2("cuGraphLaunch", "_ptsz", "cuGraphLaunch", 10000, replay, \
       (CUgraphExec exec, CUstream stream), (exec, stream), \
       int64_t id = captures_replay_begin(exec, OWN(stream)), \
       captures_replay_end(exec, OWN(stream), id, result)) \
    H("cuGraphDestroy", "cuGraphDestroy", 10000, destroy_graph, (CUgraph graph), (graph), \
      captures_destroyed(graph), ) \
    H("cuGraphExecDestroy", "cuGraphExecDestroy", 10000, destroy_exec, (CUgraphExec exec), (exec), \
      captures_destroyed(exec), ) \
    \
    H2("cuStreamSynchronize", "_ptsz", "cuStreamSynchronize", 7000, wait_stream, \
       (CUstream stream), (stream), WAIT_BEGIN(STREAM, OWN(stream)), WAIT_END) \
    H("cuEventSynchronize", "cuEventSynchronize", 2000, wait_event, (CUevent event), (event), \
      WAIT_BEGIN(EVENT, NULL), WAIT_END) \
    H("cuCtxSynchronize", "cuCtxSynchronize", 2000, wait_context, (void), (), \
      WAIT_BEGIN(DEVICE, NULL), WAIT_END) \
    H("cuCtxSynchronize_v2", "cuCtxSynchronize", 13000, wait_context_2, (CUcontext context), \
      (context), WAIT_BEGIN(DEVICE, NULL), WAIT_END) \
    H2("cuMemcpy", "_ptds", "cuMemcpy", 7000, copy, (CUdeviceptr to, CUdeviceptr from, size_t size), \
       (to, from, size), WAIT_BEGIN(STREAM, OWN((CUstream)NULL)), WAIT_END) \
    H2("cuMemcpyHtoD_v2", "_ptds", "cuMemcpyHtoD", 7000, copy_in, \
       (CUdeviceptr to, const void *from, size_t size), (to, from, size), \
       WAIT_BEGIN(STREAM, OWN((CUstream)NULL)), WAIT_END) \
    H2("cuMemcpyDtoH_v2", "_ptds", "cuMemcpyDtoH", 7000, copy_back, \
       (void *to, CUdeviceptr from, size_t size), (to, from, size), \
       WAIT_BEGIN(STREAM, OWN((CUstream)NULL)), WAIT_END) \
    H2("cuMemcpyDtoHAsync_v2", "_ptsz", "cuMemcpyDtoHAsync", 7000, copy_back_async, \
       (void *to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream), \
       WAIT_BEGIN(STREAM, OWN(stream)), WAIT_END) \
    H("cuMemHostUnregister", "cuMemHostUnregister", 4000, unpin, (void *memory), (memory), \
      WAIT_BEGIN(DEVICE, NULL), WAIT_END) \
    \
    H("cuMemAlloc_v2", "cuMemAlloc", 3020, allocate, (CUdeviceptr *made, size_t size), (made, size), \
      , if (OK) memory_allocated(*made, size, MEMORY_PLAIN, CALLER())) \
    H("cuMemAllocPitch_v2", "cuMemAllocPitch", 3020, allocate_rows, \
      (CUdeviceptr *made, size_t *pitch, size_t width, size_t height, unsigned element), \
      (made, pitch, width, height, element), , \
      if (OK) memory_allocated(*made, *pitch * height, MEMORY_PLAIN, CALLER())) \
    H("cuMemAllocManaged", "cuMemAllocManaged", 6000, allocate_managed, \
      (CUdeviceptr *made, size_t size, unsigned flags), (made, size, flags), , \
      if (OK) memory_allocated(*made, size, MEMORY_MANAGED, CALLER())) \
    H("cuMemAllocHost_v2", "cuMemAllocHost", 3020, allocate_host, (void **made, size_t size), \
      (made, size), , if (OK) memory_allocated((uintptr_t)*made, size, MEMORY_HOST, CALLER())) \
    H("cuMemHostAlloc", "cuMemHostAlloc", 2020, allocate_host_flags, \
      (void **made, size_t size, unsigned flags), (made, size, flags), , \
      if (OK) memory_allocated((uintptr_t)*made, size, MEMORY_HOST, CALLER())) \
    H("cuMemFree_v2", "cuMemFree", 3020, free_device, (CUdeviceptr address), (address), \
      FREE_BEGIN; WAIT_BEGIN(DEVICE, NULL), WAIT_END; FREE_END(address, 0)) \
    H("cuMemFreeHost", "cuMemFreeHost", 2000, free_host, (void *address), (address), \
      FREE_BEGIN; WAIT_BEGIN(DEVICE, NULL), WAIT_END; FREE_END((uintptr_t)address, 0)) \
    H2("cuMemFreeAsync", "_ptsz", "cuMemFreeAsync", 11020, free_in_order, \
       (CUdeviceptr address, CUstream stream), (address, stream), FREE_BEGIN, FREE_END(address, 0)) \
    H("cuMemCreate", "cuMemCreate", 10020, create_memory, \
      (MEMORY_HANDLE *made, size_t size, const CUmemAllocationProp *wanted, unsigned long long flags), \
      (made, size, wanted, flags), , if (OK) memory_created(*made, wanted->requestedHandleTypes)) \
    H("cuMemImportFromShareableHandle", "cuMemImportFromShareableHandle", 10020, import_memory, \
      (MEMORY_HANDLE *made, void *exported, int type), (made, exported, type), , \
      if (OK) memory_created(*made, true)) \
    H("cuMemMap", "cuMemMap", 10020, map_memory, \
      (CUdeviceptr address, size_t size, size_t offset, MEMORY_HANDLE handle, unsigned long long flags), \
      (address, size, offset, handle, flags), , if (OK) memory_mapped(address, size, handle, CALLER())) \
    H("cuMemUnmap", "cuMemUnmap", 10020, unmap_memory, (CUdeviceptr address, size_t size), \
      (address, size), FREE_BEGIN; WAIT_BEGIN(DEVICE, NULL), WAIT_END; FREE_END(address, size)) \
    \
    H("cuMemGetAddressRange_v2", "cuMemGetAddressRange", 3020, look_up, \
      (CUdeviceptr *base, size_t *size, CUdeviceptr address), (base, size, address), , \
      if (OK) memory_looked_up(address, CALLER())) \
    H("cuMemExportToShareableHandle", "cuMemExportToShareableHandle", 10020, export_memory, \
      (void *exported, MEMORY_HANDLE handle, int type, unsigned long long flags), \
      (exported, handle, type, flags), , SHARED(PEER, 0, 0, handle)) \
    H("cuIpcGetMemHandle", "cuIpcGetMemHandle", 4010, export_plain, \
      (void *exported, CUdeviceptr address), (exported, address), , SHARED(PEER, address, 1, 0)) \
    H("cuMulticastBindAddr", "cuMulticastBindAddr", 12010, bind_multicast, \
      (MEMORY_HANDLE group, size_t offset, CUdeviceptr address, size_t size, unsigned long long flags), \
      (group, offset, address, size, flags), , SHARED(MULTICAST, address, size, 0)) \
    H("cuMemGetHandleForAddressRange", "cuMemGetHandleForAddressRange", 11070, export_range, \
      (void *exported, CUdeviceptr address, size_t size, int type, unsigned long long flags), \
      (exported, address, size, type, flags), , SHARED(ADAPTER, address, size, 0)) \
    \
    H("cuCtxDestroy_v2", "cuCtxDestroy", 4000, destroy_context, (CUcontext context), (context), \
      gpu_pause(), gpu_resume(OK ? context : NULL, -1); if (OK) memory_context_ended(-1)) \
    H("cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxReset", 11000, reset_primary, \
      (CUdevice device), (device), gpu_pause(), \
      gpu_resume(NULL, device); if (OK) memory_context_ended(device)) \
    H("cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease", 11000, release_primary, \
      (CUdevice device), (device), gpu_pause(), \
      gpu_resume(NULL, device); if (OK && driver_primary_is_gone(device)) memory_context_ended(device))

// Whatever a client may call first makes Laggard give CUPTI up.
#define YIELDS(H, name, parameters, arguments) \
    H(#name, NULL, 0, name##_hook, parameters, arguments, if (!thread_depth) gpu_yield_cupti(), )

#define CUPTI_HOOKS(H) \
    YIELDS(H, cuptiSubscribe, (void *handle, void *callback, void *data), (handle, callback, data)) \
    YIELDS(H, cuptiSubscribe_v2, (void *handle, void *callback, void *data, void *settings), \
           (handle, callback, data, settings)) \
    YIELDS(H, cuptiActivityRegisterCallbacks, (void *lend, void *read), (lend, read)) \
    YIELDS(H, cuptiActivityRegisterTimestampCallback, (void *clock), (clock)) \
    YIELDS(H, cuptiActivityEnable, (int kind), (kind)) \
    YIELDS(H, cuptiActivityEnableAndDump, (int kind), (kind)) \
    YIELDS(H, cuptiActivityEnableContext, (CUcontext context, int kind), (context, kind)) \
    YIELDS(H, cuptiActivityDisable, (int kind), (kind)) \
    YIELDS(H, cuptiActivitySetAttribute, (int name, size_t *size, void *value), (name, size, value)) \
    YIELDS(H, cuptiSetThreadIdType, (int type), (type)) \
    YIELDS(H, cuptiProfilerInitialize, (void *settings), (settings)) \
    YIELDS(H, cuptiFinalize, (void), ()) \
    H("cuptiActivityGetNextRecord", NULL, 0, next_record, \
      (uint8_t *buffer, size_t size, void **record), (buffer, size, record), , \
      while (OK && cupti_record_is_mark(*record)) result = real(buffer, size, record))
// clang-format on
