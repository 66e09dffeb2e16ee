#include "tracer/stacks/unwind.h"

#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/stacks/cfi.h"
#include "tracer/stacks/objects.h"

enum {
    CACHED_ROWS = 256,
    PROLOGUE_BYTES = 48,
    MAX_SEARCH_BYTES = 16 << 10,
};

static struct {
    struct peek code, stack;
    // Most of a job's threads wait in the same few places.
    struct cached_row {
        uintptr_t pc;
        bool found;
        struct cfi_row row;
    } rows[CACHED_ROWS];
} unwinder;

void unwind_prepare(void)
{
    objects_refresh();
    peek_forget(&unwinder.code);
    memset(unwinder.rows, 0, sizeof unwinder.rows);
}

static bool find_row(uintptr_t pc, struct cfi_row *row)
{
    struct cached_row *cached = &unwinder.rows[hash_mix(0, pc) % CACHED_ROWS];
    if (cached->pc != pc) {
        const struct object *object = objects_find(pc);
        cached->pc = pc;
        cached->found =
            object && cfi_find_row(&unwinder.code, object->unwind_index, pc, &cached->row);
    }
    *row = cached->row;
    return cached->found;
}

#if defined(__x86_64__)

struct registers unwind_registers_of(const ucontext_t *context)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct registers){saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], 0};
}

static const struct cfi_row row_on_entry = {.frame = {CFI_SP, false, 8},
                                            .fp = {.base = CFI_UNCHANGED},
                                            .return_address = {CFI_FRAME, true, -8}};

static bool follows_a_call(uintptr_t address)
{
    uint8_t before[8];
    struct cfi_row row;
    if (!objects_find(address) || !peek_bytes(&unwinder.code, address - 8, before, 8))
        return false;
    bool is_call = before[8 - 5] == 0xe8;
    for (unsigned size = 2; size <= 7; size++)
        is_call |= before[8 - size] == 0xff && (before[9 - size] & 0x38) == 0x10;
    return is_call && find_row(address - 1, &row);
}

// The operand of the prologue's "sub $size, %rsp".
static uintptr_t size_of_locals(uintptr_t prologue)
{
    for (uintptr_t at = prologue; at < prologue + PROLOGUE_BYTES; at++) {
        uint64_t opcode = peek_number(&unwinder.code, at, 3);
        if (opcode == 0xec8348 || opcode == 0xec8148)
            return peek_number(&unwinder.code, at + 3, opcode == 0xec8348 ? 1 : 4) & INT32_MAX;
    }
    return 0;
}

// /proc does not give the frame pointer. It points just below the first return address above the
// function's locals, which are skipped since they may hold stale ones.
static uintptr_t find_frame_pointer(const struct registers *registers, const struct cfi_row *row)
{
    uintptr_t lowest = registers->sp + size_of_locals(row->frame_based_at);
    for (uintptr_t fp = lowest; fp < lowest + MAX_SEARCH_BYTES; fp += sizeof fp)
        if (follows_a_call(peek_word(&unwinder.stack, fp + sizeof fp)))
            return fp;
    return 0;
}

#else

struct registers unwind_registers_of(const ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    return (struct registers){saved->pc, saved->sp, saved->regs[CFI_FP], saved->regs[CFI_RETURN]};
}

static const struct cfi_row row_on_entry = {.frame = {.base = CFI_SP},
                                            .fp = {.base = CFI_UNCHANGED},
                                            .return_address = {.base = CFI_UNCHANGED}};

static uintptr_t find_frame_pointer(const struct registers *registers, const struct cfi_row *row)
{
    (void)registers, (void)row;
    return 0;
}

#endif

static uintptr_t apply(const struct cfi_rule *rule, const struct registers *registers,
                       uintptr_t frame, uintptr_t unchanged)
{
    if (rule->base == CFI_UNCHANGED)
        return unchanged;
    uintptr_t base = rule->base == CFI_FRAME ? frame
                     : rule->base == CFI_SP  ? registers->sp
                     : rule->base == CFI_FP  ? registers->fp
                                             : 0;
    if (!base)
        return 0;
    return rule->is_stored ? peek_word(&unwinder.stack, base + rule->offset) : base + rule->offset;
}

static bool step(struct registers *registers, const struct cfi_row *row)
{
    if (row->frame.base == CFI_FP && !row->frame.is_stored && !registers->fp)
        registers->fp = find_frame_pointer(registers, row);
    uintptr_t frame = apply(&row->frame, registers, 0, 0);
    // A signal's handler may have run on another stack.
    if (!frame || (frame < registers->sp && !row->is_signal_frame))
        return false;
    // The top bits may hold a pointer's signature.
    uintptr_t pc = apply(&row->return_address, registers, frame, registers->link) << 16 >> 16;
    *registers = (struct registers){pc, frame, apply(&row->fp, registers, frame, registers->fp), 0};
    return pc != 0;
}

void unwind(struct registers registers, struct native_stack *stack)
{
    peek_forget(&unwinder.stack);
    stack->count = 0;
    stack->was_in_our_handler = false;
    for (bool is_exact = true; stack->count < UNWIND_MAX_FRAMES;) {
        stack->frames[stack->count++] = (struct native_frame){registers.pc, is_exact};
        struct cfi_row row;
        if (!find_row(registers.pc - !is_exact, &row)) {
            // A call through a bad pointer faults before anything else has happened.
            uint8_t byte;
            if (!is_exact || peek_bytes(&unwinder.code, registers.pc, &byte, 1))
                return;
            row = row_on_entry;
        }
        if (!step(&registers, &row))
            return;
        is_exact = row.is_signal_frame;
        if (row.is_signal_frame && stack->count > 1 &&
            objects_find(stack->frames[stack->count - 2].address) ==
                objects_find((uintptr_t)unwind)) {
            stack->count = 0;
            stack->was_in_our_handler = true;
        }
    }
}
