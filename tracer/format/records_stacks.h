// The rows of the record table that describe threads and signals: numbers 31 to 39.
#pragma once

// clang-format off
#define FIELDS_SIGNAL(F) \
    F(number, PLAIN) F(code, PLAIN) F(address, HEX) F(sender, PLAIN) F(tid, PLAIN)
#define FIELDS_STOPPED(F) F(other, HEX) F(stopped, PLAIN)
#define FIELDS_PYTHON_LINE(F) F(id, PLAIN) F(line, PLAIN)
#define FIELDS_PYTHON_SITE(F) F(id, PLAIN) F(native, PLAIN)
#define FIELDS_SNAPSHOT(F) F(signal, PLAIN) F(since, TICKS) F(threads, PLAIN)
#define FIELDS_TASK(F) F(tid, PLAIN) F(roles, PLAIN)
#define FIELDS_TASK_LINE(F) F(tid, PLAIN) F(line, PLAIN)

#define STACK_RECORDS(R) \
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
      "A Python frame of that thread. Text: function, a tab, file.")
// clang-format on

// The bits of a task's roles.
enum task_role {
    ROLE_MAIN = 1,
    ROLE_CALLS_NCCL = 2,
    ROLE_CALLED_LAST = 4, // it issued the process's last operation
    ROLE_HOLDS_GIL = 8,
    ROLE_SIGNALLED = 16,
};

// In a task's addresses, this comes before an instruction's own. The others are return addresses.
#define EXACT_ADDRESS_MARK '='
