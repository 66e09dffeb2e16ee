// Where each supported CPython keeps what a stack is made of: offsets in bytes, taken from its
// headers with offsetof. A zero means that the version lacks the field, unless a comment differs.
#pragma once

#include <stdint.h>

struct python_layout {
    int minor;
    struct {
        uint16_t id;     // thread_id, a pthread_t
        uint16_t status; // _status, whose `active` bit is set while it has the GIL
        uint16_t cframe;
        uint16_t frame; // in the cframe if there is one, where it may be 0
    } thread;
    struct {
        uint16_t previous;
        uint16_t code; // may be 0
        uint16_t instruction;
        uint16_t owner;
    } frame;
    struct {
        uint16_t first_line, file, name, line_table;
        uint16_t version;      // unique to each code object
        uint16_t instructions; // without it, a frame holds an index and not a pointer
    } code;
    struct {
        uint16_t ascii, compact; // where the characters start
    } string;
};

// The same in every version.
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16,
    PYTHON_BYTES_DATA = 32,
    PYTHON_STRING_STATE = 32,
    PYTHON_STRING_IS_COMPACT = 1 << 5,
    PYTHON_STRING_IS_ASCII = 1 << 6,
    PYTHON_THREAD_NEXT = 8,
    PYTHON_THREAD_ACTIVE = 0x10,
    PYTHON_FRAME_IS_SHIM = 3, // FRAME_OWNED_BY_CSTACK
};

// In bytes per character. 0 for an instance of a subclass, which keeps them elsewhere.
static inline unsigned python_string_width(uint64_t state)
{
    unsigned width = state >> 2 & 7;
    return state & PYTHON_STRING_IS_COMPACT && width <= sizeof(uint32_t) ? width : 0;
}

static inline unsigned python_string_start(const struct python_layout *layout, uint64_t state)
{
    return state & PYTHON_STRING_IS_ASCII ? layout->string.ascii : layout->string.compact;
}

// clang-format off
#define PYTHON_LAYOUTS \
    {10, {176, 0, 0, 24},  {24, 32, 96, 0}, {40, 104, 112, 120, 0, 0},    {48, 72}}, \
    {11, {152, 0, 56, 8},  {48, 32, 56, 0}, {72, 112, 128, 136, 0, 184},  {48, 72}}, \
    {12, {136, 24, 56, 0}, {8, 0, 56, 70},  {68, 112, 128, 136, 92, 192}, {40, 56}}, \
    {13, {152, 32, 0, 72}, {8, 0, 56, 70},  {68, 112, 128, 136, 92, 200}, {40, 56}}
// clang-format on
