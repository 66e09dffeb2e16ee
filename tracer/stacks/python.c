#include "tracer/stacks/python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/loader.h"
#include "tracer/stacks/signals.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    FINGERPRINT_BYTES = 48,
    PTHREAD_BYTES = 1024, // of glibc's thread descriptor, within which its tid lies
};

static const struct python_layout layouts[] = {PYTHON_LAYOUTS};
static _Atomic(const struct python *) found;

static void *symbol(const char *name)
{
    return loader_lookup(RTLD_DEFAULT, name);
}

static bool look_up(struct python *python)
{
    const char *(*version)(void) = symbol("Py_GetVersion");
    // Only free-threaded builds, whose objects are laid out otherwise, share reference counts.
    if (!version || strncmp(version(), "3.", 2) != 0 || symbol("_Py_DecRefShared"))
        return false;
    long minor = strtol(version() + 2, NULL, 10);
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor == minor)
            python->layout = layouts[i];
    python->code_type = (uintptr_t)symbol("PyCode_Type");
    python->own_state = symbol("PyGILState_GetThisThreadState");
    python->is_finalizing = symbol("Py_IsFinalizing") ?: symbol("_Py_IsFinalizing");
    python->main_interpreter = symbol("PyInterpreterState_Main");
    python->first_state = symbol("PyInterpreterState_ThreadHead");
    python->running_state = symbol("_PyThreadState_UncheckedGet");
    return python->layout.minor && python->code_type && python->own_state &&
           python->is_finalizing && python->main_interpreter && python->first_state &&
           (python->layout.thread.status || python->running_state);
}

const struct python *python_find(void)
{
    if (found)
        return found;
    // No lock is held while asking the loader, so racing threads each make a copy.
    struct python python = {0};
    struct python *copy = look_up(&python) ? malloc(sizeof *copy) : NULL;
    dlerror();
    if (copy) {
        *copy = python;
        found = copy;
    }
    return copy;
}

const struct python *python_found(void)
{
    return found;
}

// With no `peek`, the read is a plain one.
INLINE uint64_t load(struct peek *peek, uintptr_t address, size_t size)
{
    if (peek)
        return peek_number(peek, address, size);
    uint64_t number = 0;
    memcpy(&number, (const void *)address, size);
    return number;
}

INLINE unsigned walk(const struct python_layout *layout, struct peek *peek, uintptr_t state,
                     struct python_frame *frames)
{
    uintptr_t holder = layout->thread.cframe ? load(peek, state + layout->thread.cframe, 8) : state;
    uintptr_t frame = holder ? load(peek, holder + layout->thread.frame, 8) : 0;
    unsigned count = 0;
    // Another thread's frames change as they are read, and may even form a loop.
    for (unsigned steps = 0; frame && count < PYTHON_MAX_FRAMES && steps < 2 * PYTHON_MAX_FRAMES;
         steps++, frame = load(peek, frame + layout->frame.previous, 8)) {
        if (layout->frame.owner &&
            load(peek, frame + layout->frame.owner, 1) == PYTHON_FRAME_IS_SHIM)
            continue;
        uintptr_t instruction = load(peek, frame + layout->frame.instruction, 8);
        frames[count++] =
            (struct python_frame){load(peek, frame + layout->frame.code, 8),
                                  layout->code.instructions ? instruction : (uint32_t)instruction};
    }
    return count;
}

unsigned python_read_stack(const struct python *python, struct peek *peek, uintptr_t state,
                           struct python_frame frames[PYTHON_MAX_FRAMES])
{
    return walk(&python->layout, peek, state, frames);
}

// Reads back from the end, so that a short object is padded by its own header.
INLINE uint64_t fold_before(uint64_t hash, uintptr_t end, uint64_t size)
{
    for (uint64_t back = 0; back < size && back < FINGERPRINT_BYTES; back += 8)
        hash = hash_mix(hash, load(NULL, end - back - 8, 8));
    return hash;
}

// New code can take the address of code that was freed, as each import's body is. Where code has no
// serial number, the end of its file's name and the start of its lines stand in.
INLINE uint64_t fingerprint(const struct python_layout *layout, uintptr_t code)
{
    if (layout->code.version)
        return load(NULL, code + layout->code.version, 4);
    uintptr_t file = load(NULL, code + layout->code.file, 8);
    uint64_t state = load(NULL, file + PYTHON_STRING_STATE, 1);
    uint64_t size = load(NULL, file + PYTHON_OBJECT_LENGTH, 8) * python_string_width(state);
    uint64_t hash = fold_before(hash_mix(0, load(NULL, code + layout->code.first_line, 4)),
                                file + python_string_start(layout, state) + size, size);
    uintptr_t table = load(NULL, code + layout->code.line_table, 8);
    size = load(NULL, table + PYTHON_OBJECT_LENGTH, 8);
    uint64_t start = size < FINGERPRINT_BYTES ? size : FINGERPRINT_BYTES;
    return fold_before(hash_mix(hash, size), table + PYTHON_BYTES_DATA + start, start);
}

static __attribute__((noinline)) uint64_t hash_stack(const struct python_layout *layout,
                                                     uintptr_t state)
{
    struct python_frame frames[PYTHON_MAX_FRAMES];
    unsigned count = walk(layout, NULL, state, frames);
    uint64_t hash = 0;
    for (const struct python_frame *frame = frames; frame < frames + count; frame++) {
        // Mixed one by one: addresses and serial numbers differ in the same few bits.
        uint64_t place = hash_mix(hash_mix(0, frame->code), frame->instruction);
        hash = hash_mix(hash, hash_mix(place, fingerprint(layout, frame->code)));
    }
    return hash;
}

uint64_t python_hash_own_stack(const struct python *python)
{
    // A thread's frames hold still while it is in a call, unless the interpreter shuts down and
    // frees them. That can begin just after it was asked, so a fault here is survived.
    uintptr_t state = python->own_state();
    if (!state || python->is_finalizing())
        return 0;
    sigjmp_buf recovery;
    volatile uint64_t hash = 0;
    if (sigsetjmp(recovery, false) == 0) {
        signals_recovery = &recovery;
        hash = hash_stack(&python->layout, state);
    }
    signals_recovery = NULL;
    return hash;
}

// Only some versions keep a thread's tid, but all keep its pthread_t, and glibc keeps it there.
static unsigned find_tid_offset(struct peek *peek)
{
    unsigned offset = 0;
    while (offset < PTHREAD_BYTES &&
           peek_number(peek, pthread_self() + offset, sizeof(pid_t)) != (uint64_t)peek->reader)
        offset += sizeof(pid_t);
    return offset;
}

unsigned python_list_threads(const struct python *python, struct peek *peek,
                             struct python_thread *threads, unsigned capacity)
{
    const struct python_layout *layout = &python->layout;
    uintptr_t interpreter = python->is_finalizing() ? 0 : python->main_interpreter();
    unsigned tid_offset = find_tid_offset(peek), count = 0;
    if (!interpreter || tid_offset == PTHREAD_BYTES)
        return 0;
    for (uintptr_t state = python->first_state(interpreter); state && count < capacity;
         state = peek_word(peek, state + PYTHON_THREAD_NEXT)) {
        uintptr_t handle = peek_word(peek, state + layout->thread.id);
        threads[count++] = (struct python_thread){
            state, (pid_t)peek_number(peek, handle + tid_offset, sizeof(pid_t)),
            layout->thread.status
                ? peek_number(peek, state + layout->thread.status, 4) & PYTHON_THREAD_ACTIVE
                : python->running_state() == state};
    }
    return count;
}
