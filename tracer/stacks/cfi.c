#include "tracer/stacks/cfi.h"

#include <string.h>

enum {
    // Version 1, and the encodings that linkers use: 4-byte offsets, and a 4-byte count.
    INDEX_SIGNATURE = 0x3b031b01,
    INDEX_TABLE = 12,
    MAX_ENTRY_BYTES = 1 << 20,
    MAX_REMEMBERED = 4,
    OP_DEREF = 0x06,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

enum instruction {
    CFA_NOP,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2,
    CFA_ADVANCE_4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEFINE,
    CFA_DEFINE_REGISTER,
    CFA_DEFINE_OFFSET,
    CFA_DEFINE_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_SIGNED,
    CFA_NEGATE_RETURN_STATE = 0x2d,
    CFA_ARGUMENTS_SIZE,
    // These three have an operand in their low six bits.
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

struct program {
    struct peek_cursor code;
    uint64_t code_unit, data_unit;
    size_t pointer_size;
    bool has_augmentation;
    uintptr_t location;
    struct cfi_row row, initial, remembered[MAX_REMEMBERED];
    unsigned depth;
};

// Signed ones come in two's complement, so that arithmetic on damaged tables only wraps.
static uint64_t next_leb128(struct peek_cursor *code, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80 && shift < 64; shift += 7) {
        byte = peek_next(code, 1);
        value |= (byte & 0x7f) << shift;
    }
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t next_unsigned(struct peek_cursor *code)
{
    return next_leb128(code, false);
}

// Only a register plus an offset, perhaps dereferenced: signal frames and realigned stacks.
static struct cfi_rule next_expression(struct peek_cursor *code)
{
    uint64_t size = next_unsigned(code);
    code->failed |= size > MAX_ENTRY_BYTES;
    struct peek_cursor body = {code->peek, code->at, code->at + size, code->failed};
    code->at += size;
    uint64_t operation = peek_next(&body, 1);
    struct cfi_rule rule = {(int)operation - OP_BREG0, false, (int64_t)next_leb128(&body, true)};
    bool understood = operation >= OP_BREG0 && operation <= OP_BREG31;
    if (peek_has_more(&body)) {
        rule.is_stored = true;
        understood &= peek_next(&body, 1) == OP_DEREF && !peek_has_more(&body);
    }
    return understood ? rule : (struct cfi_rule){.base = CFI_UNKNOWN};
}

static struct cfi_rule next_saved(struct program *program, bool is_signed)
{
    uint64_t offset = next_leb128(&program->code, is_signed) * program->data_unit;
    return (struct cfi_rule){CFI_FRAME, true, (int64_t)offset};
}

static struct cfi_rule next_rule(struct program *program, unsigned instruction, uint64_t target)
{
    struct cfi_rule rule;
    switch (instruction) {
    case CFA_OFFSET:
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        return next_saved(program, instruction == CFA_OFFSET_SIGNED);
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        return target == CFI_FP ? program->initial.fp : program->initial.return_address;
    case CFA_SAME_VALUE:
        return (struct cfi_rule){.base = CFI_UNCHANGED};
    case CFA_REGISTER:
        return (struct cfi_rule){.base = (uint8_t)next_unsigned(&program->code)};
    case CFA_EXPRESSION:
        rule = next_expression(&program->code);
        return (struct cfi_rule){rule.is_stored ? CFI_UNKNOWN : rule.base, true, rule.offset};
    default:
        program->code.failed |= instruction != CFA_UNDEFINED;
        return (struct cfi_rule){.base = CFI_UNKNOWN};
    }
}

static void set_register(struct program *program, unsigned instruction, uint64_t target)
{
    struct cfi_rule rule = next_rule(program, instruction, target);
    if (target == CFI_FP)
        program->row.fp = rule;
    else if (target == CFI_RETURN)
        program->row.return_address = rule;
}

static void define_frame(struct program *program, unsigned instruction)
{
    struct cfi_row *row = &program->row;
    if (instruction == CFA_DEFINE_EXPRESSION) {
        row->frame = next_expression(&program->code);
        return;
    }
    if (instruction != CFA_DEFINE_OFFSET) {
        row->frame.base = (uint8_t)next_unsigned(&program->code);
        row->frame.is_stored = false;
        row->frame_based_at = program->location;
    }
    if (instruction != CFA_DEFINE_REGISTER)
        row->frame.offset = (int64_t)next_unsigned(&program->code);
}

static void execute(struct program *program, unsigned instruction)
{
    struct peek_cursor *code = &program->code;
    switch (instruction) {
    case CFA_NOP:
    case CFA_NEGATE_RETURN_STATE:
        break;
    case CFA_ARGUMENTS_SIZE:
        next_unsigned(code);
        break;
    case CFA_ADVANCE ... CFA_OFFSET - 1:
        program->location += (instruction - CFA_ADVANCE) * program->code_unit;
        break;
    case CFA_ADVANCE_1 ... CFA_ADVANCE_4:
        program->location +=
            peek_next(code, 1 << (instruction - CFA_ADVANCE_1)) * program->code_unit;
        break;
    case CFA_REMEMBER_STATE:
        if (!(code->failed |= program->depth == MAX_REMEMBERED))
            program->remembered[program->depth++] = program->row;
        break;
    case CFA_RESTORE_STATE:
        if (!(code->failed |= program->depth == 0))
            program->row = program->remembered[--program->depth];
        break;
    case CFA_DEFINE ... CFA_DEFINE_EXPRESSION:
        define_frame(program, instruction);
        break;
    case CFA_OFFSET ... UINT8_MAX:
        set_register(program, instruction & 0xc0, instruction & 0x3f);
        break;
    default:
        set_register(program, instruction, next_unsigned(code));
    }
}

static bool run_until(struct program *program, uintptr_t pc)
{
    while (peek_has_more(&program->code) && program->location <= pc)
        execute(program, peek_next(&program->code, 1));
    return !program->code.failed;
}

static struct peek_cursor open_entry(struct peek *peek, uintptr_t entry)
{
    uint64_t size = peek_number(peek, entry, 4);
    return (struct peek_cursor){peek, entry + 4, entry + 4 + size, size > MAX_ENTRY_BYTES};
}

static size_t encoded_size(uint64_t encoding)
{
    return (const uint8_t[8]){8, 0, 2, 4, 8}[encoding & 7];
}

// Reads a common information entry, and runs its instructions.
static bool start_program(struct program *program, struct peek *peek, uintptr_t entry)
{
    struct peek_cursor *code = &program->code;
    char augmentation[8];
    *code = open_entry(peek, entry);
    code->at += 5; // its id and version
    peek_string(peek, code->at, augmentation, sizeof augmentation);
    code->at += strlen(augmentation) + 1;
    program->code_unit = next_unsigned(code);
    program->data_unit = next_leb128(code, true);
    next_unsigned(code); // the return address's register
    program->has_augmentation = *augmentation == 'z';
    for (const char *letter = augmentation; *letter; letter++) {
        if (*letter == 'z' || *letter == 'L')
            next_unsigned(code);
        else if (*letter == 'R')
            program->pointer_size = encoded_size(peek_next(code, 1));
        else if (*letter == 'P')
            peek_next(code, encoded_size(peek_number(peek, code->at++, 1)));
        program->row.is_signal_frame |= *letter == 'S';
    }
    bool understood = run_until(program, UINTPTR_MAX);
    program->initial = program->row;
    return understood;
}

static uintptr_t index_word(struct peek *peek, uintptr_t index, uint64_t row, unsigned column)
{
    return index + (int32_t)peek_number(peek, index + INDEX_TABLE + 8 * row + 4 * column, 4);
}

bool cfi_find_row(struct peek *peek, uintptr_t index, uintptr_t pc, struct cfi_row *row)
{
    uint64_t low = 0, high = peek_number(peek, index + INDEX_TABLE - 4, 4);
    if (peek_number(peek, index, 4) != INDEX_SIGNATURE || !high)
        return false;
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        *(index_word(peek, index, middle, 0) <= pc ? &low : &high) = middle;
    }
    uintptr_t function = index_word(peek, index, low, 0);
    struct peek_cursor entry = open_entry(peek, index_word(peek, index, low, 1));
    uintptr_t common = entry.at;
    common -= peek_next(&entry, 4);
    struct program program = {.pointer_size = sizeof(uintptr_t),
                              .row = {{CFI_UNKNOWN, false, 0},
                                      {CFI_UNCHANGED, false, 0},
                                      {CFI_UNCHANGED, false, 0},
                                      0,
                                      false}};
    if (!start_program(&program, peek, common))
        return false;
    entry.at += program.pointer_size; // its start, which the index gave
    if (pc - function >= peek_next(&entry, program.pointer_size))
        return false;
    uint64_t augmentation = program.has_augmentation ? next_unsigned(&entry) : 0;
    entry.at += augmentation;
    program.code = entry;
    program.location = function;
    bool understood = run_until(&program, pc);
    *row = program.row;
    return understood;
}
