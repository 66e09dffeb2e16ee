// Every record type, declared once. Structs, codecs, `laggard dump` and the docs derive from it.
// Released numbers and fields never change: add new types, or new fields at the end of a type.
#pragma once

// A field is F(name, kind). Each record starts with `time`; see enum field_kind for the kinds.
// clang-format off
#define FIELDS_PROCESS(F) F(pid, PLAIN) F(boot, HEX) F(spooled, PLAIN)
#define FIELDS_FACT(F) F(kind, PLAIN) F(source, PLAIN)
#define FIELDS_FUNCTION(F) F(id, PLAIN) F(operation, PLAIN)
#define FIELDS_DEVICE(F) F(ordinal, PLAIN) F(uuid_high, HEX) F(uuid_low, HEX) F(mps, PLAIN)
#define FIELDS_MODULE(F) F(base, HEX) F(start, HEX) F(end, HEX)
#define FIELDS_NAMED(F) F(id, PLAIN)
#define FIELDS_COMM(F) \
    F(id, PLAIN) F(origin, PLAIN) F(parent, PLAIN) F(key, HEX) F(occurrence, PLAIN) \
    F(rank, PLAIN) F(size, PLAIN) F(device, PLAIN) F(ready, PLAIN)
#define FIELDS_GROW_ID(F) F(comm, PLAIN) F(key, HEX) F(occurrence, PLAIN)
#define FIELDS_CALL(F) \
    F(capture, PLAIN) F(id, DELTA) F(batch, DELTA) F(function, KEY) F(comm, KEY) F(peer, KEY) \
    F(number, DELTA) F(count, PLAIN) F(datatype, PLAIN) F(reduction, PLAIN) F(send, HEX) \
    F(receive, HEX) F(stream, HEX) F(caller, HEX) F(site, PLAIN) F(inferred, PLAIN)
#define FIELDS_RETURN(F) F(id, DELTA) F(result, PLAIN) F(output, HEX)
#define FIELDS_LAUNCH(F) \
    F(capture, PLAIN) F(id, DELTA) F(batch, DELTA) F(name, PLAIN) F(stream, HEX) \
    F(device, PLAIN) F(clocks, PLAIN)
#define FIELDS_RUNNING(F) F(launch, DELTA) F(run, PLAIN)
#define FIELDS_KERNEL(F) F(clock, KEY) F(launch, DELTA) F(run, DELTA) F(start, NANOS) F(end, NANOS)
#define FIELDS_REPLAY_SPAN(F) F(comm, KEY) F(channel, KEY) F(first, DELTA) F(count, PLAIN)
#define FIELDS_REPLAY(F) \
    F(id, DELTA) F(graph, KEY) F(capture, KEY) F(number, DELTA) F(run, DELTA) F(stream, HEX)
#define FIELDS_WAIT(F) F(since, TICKS)
#define FIELDS_ASYNC_ERROR(F) F(comm, PLAIN) F(result, PLAIN)
#define FIELDS_GPU_ERROR(F) F(device, PLAIN) F(result, PLAIN)
#define FIELDS_GPU_CLOCK(F) F(clock, PLAIN) F(reason, PLAIN)
#define FIELDS_THREAD(F) F(number, PLAIN) F(tid, PLAIN)
#define FIELDS_RETIRE(F) F(scope, PLAIN) F(id, PLAIN)
#define FIELDS_LOSS(F) F(cause, PLAIN) F(total, PLAIN)
#define FIELDS_CURSOR(F) F(ring, PLAIN) F(position, PLAIN) F(serial, PLAIN)
#define FIELDS_END(F) F(how, PLAIN) F(status, PLAIN)
#define FIELDS_BLOCKED(F) \
    F(tid, PLAIN) F(since, TICKS) F(waits_for, PLAIN) F(stream, HEX) F(device, PLAIN) F(caller, HEX)
#define FIELDS_UNBLOCKED(F) F(tid, PLAIN)
#define FIELDS_SIGNAL(F) \
    F(number, PLAIN) F(code, PLAIN) F(address, HEX) F(sender, PLAIN) F(tid, PLAIN)
#define FIELDS_STOPPED(F) F(other, HEX) F(stopped, PLAIN)
#define FIELDS_PYTHON_LINE(F) F(id, PLAIN) F(line, PLAIN)
#define FIELDS_PYTHON_SITE(F) F(id, PLAIN) F(native, PLAIN)
#define FIELDS_SNAPSHOT(F) F(signal, PLAIN) F(since, TICKS) F(threads, PLAIN)
#define FIELDS_TASK(F) F(tid, PLAIN) F(roles, PLAIN)
#define FIELDS_TASK_LINE(F) F(tid, PLAIN) F(line, PLAIN)
#define FIELDS_SETTING_ORIGIN(F) F(forced, PLAIN)
#define FIELDS_SETTING_CHANGE(F) F(late, PLAIN)
#define FIELDS_POLICY_WARNING(F)
#define FIELDS_MAPPED(F) \
    F(address, HEX) F(size, PLAIN) F(kind, PLAIN) F(handle, HEX) F(backing, PLAIN) F(internal, PLAIN)
#define FIELDS_UNMAPPED(F) F(address, HEX) F(size, PLAIN) F(caller, HEX) F(site, PLAIN) F(inferred, PLAIN)
#define FIELDS_LOOKUP(F) F(address, HEX)
#define FIELDS_SHARE(F) F(how, PLAIN) F(address, HEX) F(size, PLAIN) F(handle, HEX)
#define FIELDS_GRAPH(F) F(change, PLAIN) F(handle, HEX) F(graph, PLAIN) F(capture, PLAIN)
#define FIELDS_CHECK(F) \
    F(capture, PLAIN) F(id, DELTA) F(call, DELTA) F(period, PLAIN) F(inputs, PLAIN) F(outputs, PLAIN)
#define FIELDS_CHECKSUM(F) \
    F(check, DELTA) F(run, PLAIN) F(part, PLAIN) F(sum, HEX) F(nans, PLAIN) F(infinities, PLAIN)

// R(number, CONSTANT, name, scope, fields, meaning)
#define RECORD_TABLE(R) \
    R(1, PROCESS, process, PROCESS, FIELDS_PROCESS, "The traced process. Text: its host.") \
    R(2, FACT, fact, PROCESS, FIELDS_FACT, "A version, launcher id or setting. Text: name=value.") \
    R(3, FUNCTION, function, PROCESS, FIELDS_FUNCTION, "An NCCL function. Text: its name.") \
    R(4, DEVICE, device, PROCESS, FIELDS_DEVICE, "A GPU. Text: its bus id.") \
    R(5, MODULE, module, PROCESS, FIELDS_MODULE, "Loaded code. Text: build id, a space, path.") \
    R(6, SITE, site, PROCESS, FIELDS_NAMED, "A call stack. Text: return addresses in hex.") \
    R(7, KERNEL_NAME, kernel_name, PROCESS, FIELDS_NAMED, "An NCCL kernel. Text: its name.") \
    R(8, COMM, comm, COMM, FIELDS_COMM, "A communicator, when asked for and again when ready.") \
    R(9, GROW_ID, grow_id, COMM, FIELDS_GROW_ID, "The unique id by which new ranks join a grow.") \
    R(10, CALL, call, EVENT, FIELDS_CALL, "Entry to an NCCL function.") \
    R(11, CAPTURED_CALL, captured_call, CAPTURE, FIELDS_CALL, "A call captured into a graph.") \
    R(12, RETURN, result, EVENT, FIELDS_RETURN, "Return from a call or a graph launch.") \
    R(13, LAUNCH, launch, EVENT, FIELDS_LAUNCH, "NCCL launches a kernel for a batch of calls.") \
    R(14, CAPTURED_LAUNCH, captured_launch, CAPTURE, FIELDS_LAUNCH, "A captured launch.") \
    R(15, RUNNING, running, EVENT, FIELDS_RUNNING, "A kernel's turn came, and it is unfinished.") \
    R(16, KERNEL, kernel, EVENT, FIELDS_KERNEL, "A kernel finished; its times, if it has any.") \
    R(17, REPLAY_SPAN, replay_span, EVENT, FIELDS_REPLAY_SPAN, "Numbers that a replay takes.") \
    R(18, REPLAY, replay, EVENT, FIELDS_REPLAY, "A graph launch runs a capture.") \
    R(19, WAIT, wait, EVENT, FIELDS_WAIT, "A thread that calls NCCL has waited for its GPU.") \
    R(20, ASYNC_ERROR, async_error, EVENT, FIELDS_ASYNC_ERROR, "The job polled and got an error.") \
    R(21, GPU_ERROR, gpu_error, EVENT, FIELDS_GPU_ERROR, "The driver failed a wait, or a query of a mark.") \
    R(22, GPU_CLOCK, gpu_clock, PROCESS, FIELDS_GPU_CLOCK, "What times kernels from now on.") \
    R(23, THREAD, thread, EVENT, FIELDS_THREAD, "The thread whose number is in call ids.") \
    R(24, RETIRE, retire, EVENT, FIELDS_RETIRE, "Later segments need not repeat a definition.") \
    R(25, LOSS, loss, EVENT, FIELDS_LOSS, "How much was lost so far, by one cause.") \
    R(26, CURSOR, cursor, EVENT, FIELDS_CURSOR, "How far a ring has been drained.") \
    R(27, END, end, PROCESS, FIELDS_END, "The process is gone, and its record is complete.") \
    R(28, BLOCKED, blocked, EVENT, FIELDS_BLOCKED, "A driver call is slow to return. Text: which.") \
    R(29, UNBLOCKED, unblocked, EVENT, FIELDS_UNBLOCKED, "That driver call has returned.") \
    R(30, MESSAGE, message, EVENT, FIELDS_ASYNC_ERROR, "After an error. Text: NCCL's last message.") \
    R(31, SIGNAL, signal, EVENT, FIELDS_SIGNAL, "A signal is about to end the process.") \
    R(32, STOPPED, stopped, EVENT, FIELDS_STOPPED, "Another traced process is stopped, or resumed.") \
    R(33, PYTHON_LINE, python_line, PROCESS, FIELDS_PYTHON_LINE, \
      "A line of Python. Text: function, a tab, file.") \
    R(34, PYTHON_SITE, python_site, PROCESS, FIELDS_PYTHON_SITE, \
      "A call's Python stack. Text: ids of lines in hex.") \
    R(35, SNAPSHOT, snapshot, EVENT, FIELDS_SNAPSHOT, "A stall or fatal signal. Its tasks follow.") \
    R(36, TASK, task, EVENT, FIELDS_TASK, \
      "A thread in a snapshot. Text: state, name, wait and addresses, between tabs.") \
    R(37, TASK_LINE, task_line, EVENT, FIELDS_TASK_LINE, \
      "A Python frame of that thread. Text: function, a tab, file.") \
    R(40, SETTING_ORIGIN, setting_origin, PROCESS, FIELDS_SETTING_ORIGIN, \
      "The rule or file behind a setting. Text: a line each for name, place and reason.") \
    R(41, SETTING_CHANGE, setting_change, PROCESS, FIELDS_SETTING_CHANGE, \
      "The job changed a setting, late if NCCL had started. Text: name=value, or name if unset.") \
    R(42, POLICY_WARNING, policy_warning, PROCESS, FIELDS_POLICY_WARNING, \
      "A warning about the policy or a setting. Text: the warning.") \
    R(45, MAPPED, mapped, MAPPING, FIELDS_MAPPED, "Memory is allocated or mapped at an address.") \
    R(46, UNMAPPED, unmapped, EVENT, FIELDS_UNMAPPED, "That memory is freed or unmapped.") \
    R(47, LOOKUP, lookup, EVENT, FIELDS_LOOKUP, "NCCL looks a buffer up, to register it.") \
    R(48, SHARE, share, EVENT, FIELDS_SHARE, "NCCL opens memory to a peer or an adapter.") \
    R(49, GRAPH, graph, EVENT, FIELDS_GRAPH, "A step in the life of a graph that holds a capture.") \
    R(50, CHECK, check, EVENT, FIELDS_CHECK, "The payload of the next call will be checked.") \
    R(51, CAPTURED_CHECK, captured_check, CAPTURE, FIELDS_CHECK, "The same, in its replays.") \
    R(52, CHECKSUM, checksum, EVENT, FIELDS_CHECKSUM, "What a check found in a part of a buffer.")
// clang-format on
