// The rows of the record table that describe threads and signals: numbers 31 to 39.
#pragma once

// clang-format off
#define FIELDS_SIGNAL(F) \
    F(number, PLAIN) F(code, PLAIN) F(address, HEX) F(sender, PLAIN) F(tid, PLAIN)
#define FIELDS_STOPPED(F) F(other, HEX) F(stopped, PLAIN)

#define STACK_RECORDS(R) \
    R(31, SIGNAL, signal, EVENT, FIELDS_SIGNAL, "A signal is about to end the process.") \
    R(32, STOPPED, stopped, EVENT, FIELDS_STOPPED, "Another traced process is stopped, or resumed.")
// clang-format on
