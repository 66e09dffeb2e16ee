#include "analyzers/read/pickle.h"

#define CORRUPT "is a corrupt pickle"

enum action {
    UNKNOWN,
    RUNS_CODE,
    IGNORE,
    STOP,
    MARK,
    PUSH_NONE,
    PUSH_CONSTANT,
    PUSH_UNSIGNED,
    PUSH_SIGNED,
    PUSH_LONG,
    PUSH_TEXT,
    PUSH_EMPTY,
    MAKE_TUPLE,
    ADD_TO_LIST,
    ADD_TO_MAP,
    REMEMBER,
    REMEMBER_NEXT,
    RECALL,
};

enum {
    FROM_MARK = -1
};

// The opcodes are described in Python's pickletools module.
static const struct opcode {
    uint8_t action;
    uint8_t width; // of the little-endian argument
    int8_t operand;
} opcodes[256] = {
    [0x80] = {IGNORE, 1, 0},             // PROTO
    [0x95] = {IGNORE, 8, 0},             // FRAME
    ['.'] = {STOP, 0, 0},                // STOP
    ['('] = {MARK, 0, 0},                // MARK
    ['N'] = {PUSH_NONE, 0, 0},           // NONE
    ['G'] = {PUSH_NONE, 8, 0},           // BINFLOAT
    [0x88] = {PUSH_CONSTANT, 0, 1},      // NEWTRUE
    [0x89] = {PUSH_CONSTANT, 0, 0},      // NEWFALSE
    ['K'] = {PUSH_UNSIGNED, 1, 0},       // BININT1
    ['M'] = {PUSH_UNSIGNED, 2, 0},       // BININT2
    ['J'] = {PUSH_SIGNED, 4, 0},         // BININT
    [0x8a] = {PUSH_LONG, 1, 0},          // LONG1
    [0x8b] = {PUSH_LONG, 4, 0},          // LONG4
    [0x8c] = {PUSH_TEXT, 1, 0},          // SHORT_BINUNICODE
    ['X'] = {PUSH_TEXT, 4, 0},           // BINUNICODE
    [0x8d] = {PUSH_TEXT, 8, 0},          // BINUNICODE8
    ['C'] = {PUSH_TEXT, 1, 0},           // SHORT_BINBYTES
    ['B'] = {PUSH_TEXT, 4, 0},           // BINBYTES
    [0x8e] = {PUSH_TEXT, 8, 0},          // BINBYTES8
    [']'] = {PUSH_EMPTY, 0, VALUE_LIST}, // EMPTY_LIST
    ['}'] = {PUSH_EMPTY, 0, VALUE_MAP},  // EMPTY_DICT
    [')'] = {MAKE_TUPLE, 0, 0},          // EMPTY_TUPLE
    [0x85] = {MAKE_TUPLE, 0, 1},         // TUPLE1
    [0x86] = {MAKE_TUPLE, 0, 2},         // TUPLE2
    [0x87] = {MAKE_TUPLE, 0, 3},         // TUPLE3
    ['t'] = {MAKE_TUPLE, 0, FROM_MARK},  // TUPLE
    ['a'] = {ADD_TO_LIST, 0, 1},         // APPEND
    ['e'] = {ADD_TO_LIST, 0, FROM_MARK}, // APPENDS
    ['s'] = {ADD_TO_MAP, 0, 2},          // SETITEM
    ['u'] = {ADD_TO_MAP, 0, FROM_MARK},  // SETITEMS
    ['q'] = {REMEMBER, 1, 0},            // BINPUT
    ['r'] = {REMEMBER, 4, 0},            // LONG_BINPUT
    [0x94] = {REMEMBER_NEXT, 0, 0},      // MEMOIZE
    ['h'] = {RECALL, 1, 0},              // BINGET
    ['j'] = {RECALL, 4, 0},              // LONG_BINGET
    ['c'] = {RUNS_CODE, 0, 0},           // GLOBAL
    [0x93] = {RUNS_CODE, 0, 0},          // STACK_GLOBAL
    ['R'] = {RUNS_CODE, 0, 0},           // REDUCE
    ['b'] = {RUNS_CODE, 0, 0},           // BUILD
    ['i'] = {RUNS_CODE, 0, 0},           // INST
    ['o'] = {RUNS_CODE, 0, 0},           // OBJ
    [0x81] = {RUNS_CODE, 0, 0},          // NEWOBJ
    [0x92] = {RUNS_CODE, 0, 0},          // NEWOBJ_EX
    [0x82] = {RUNS_CODE, 0, 0},          // EXT1
    [0x83] = {RUNS_CODE, 0, 0},          // EXT2
    [0x84] = {RUNS_CODE, 0, 0},          // EXT4
    ['P'] = {RUNS_CODE, 0, 0},           // PERSID
    ['Q'] = {RUNS_CODE, 0, 0},           // BINPERSID
};

struct machine {
    struct tree *tree;
    const uint8_t *at, *end;
    GPtrArray *stack;
    GPtrArray *memo;
    unsigned marks[TREE_MAX_DEPTH + 1]; // heights of the stack, after a 0
    unsigned mark_count;
};

static const uint8_t *take(struct machine *machine, uint64_t size)
{
    if (size > (uint64_t)(machine->end - machine->at)) {
        tree_refuse(machine->tree, "is a truncated pickle");
        return NULL;
    }
    machine->at += size;
    return machine->at - size;
}

static uint64_t little_endian(const uint8_t *bytes, size_t size, bool is_signed)
{
    uint64_t number = is_signed && size && bytes[size - 1] >> 7 ? UINT64_MAX : 0;
    while (size-- > 0)
        number = number << 8 | bytes[size];
    return number;
}

static bool push(struct machine *machine, struct value *value)
{
    g_ptr_array_add(machine->stack, value);
    return tree_count(machine->tree, 1);
}

static bool push_sized(struct machine *machine, enum action action, uint64_t size)
{
    struct tree *tree = machine->tree;
    const uint8_t *bytes = take(machine, size);
    if (!bytes)
        return false;
    if (action == PUSH_TEXT)
        return push(machine, tree_text(tree, (const char *)bytes, size));
    return push(machine, size > sizeof(int64_t)
                             ? tree_value(tree, VALUE_NONE)
                             : tree_integer(tree, little_endian(bytes, size, true)));
}

// How many values lie above the last mark.
static unsigned reach(const struct machine *machine)
{
    return machine->stack->len - machine->marks[machine->mark_count];
}

// Moves values from the stack to a new tuple, or to the container that lies below them.
static bool gather(struct machine *machine, const struct opcode *opcode)
{
    unsigned count = opcode->operand == FROM_MARK ? reach(machine) : (unsigned)opcode->operand;
    if (opcode->operand == FROM_MARK && machine->mark_count-- == 0)
        return tree_refuse(machine->tree, CORRUPT);
    bool is_new = opcode->action == MAKE_TUPLE, is_map = opcode->action == ADD_TO_MAP;
    if (count + !is_new > reach(machine) || (is_map && count % 2))
        return tree_refuse(machine->tree, CORRUPT);
    struct value **items = (struct value **)machine->stack->pdata + (machine->stack->len - count);
    struct value *container = is_new ? tree_value(machine->tree, VALUE_LIST) : items[-1];
    if (container->kind != (is_map ? VALUE_MAP : VALUE_LIST))
        return tree_refuse(machine->tree, CORRUPT);
    if (!tree_append(machine->tree, container, items, count))
        return false;
    machine->stack->len -= count;
    return !is_new || push(machine, container);
}

static struct value *top(const struct machine *machine)
{
    return reach(machine) ? machine->stack->pdata[machine->stack->len - 1] : NULL;
}

static bool remember(struct machine *machine, uint64_t slot)
{
    if (!top(machine) || slot >= TREE_MAX_VALUES)
        return tree_refuse(machine->tree, CORRUPT);
    if (slot >= machine->memo->len)
        g_ptr_array_set_size(machine->memo, slot + 1);
    machine->memo->pdata[slot] = top(machine);
    return true;
}

static bool recall(struct machine *machine, uint64_t slot)
{
    struct value *value = slot < machine->memo->len ? machine->memo->pdata[slot] : NULL;
    if (!value)
        return tree_refuse(machine->tree, CORRUPT);
    value->sealed = true;
    return push(machine, value);
}

static bool mark(struct machine *machine)
{
    if (machine->mark_count == TREE_MAX_DEPTH)
        return tree_refuse(machine->tree, TREE_TOO_DEEP);
    machine->marks[++machine->mark_count] = machine->stack->len;
    return true;
}

static bool step(struct machine *machine)
{
    struct tree *tree = machine->tree;
    const uint8_t *code = take(machine, 1);
    const struct opcode *opcode = code ? &opcodes[*code] : NULL;
    if (!opcode || !take(machine, opcode->width))
        return false;
    uint64_t argument = little_endian(code + 1, opcode->width, opcode->action == PUSH_SIGNED);
    switch (opcode->action) {
    case RUNS_CODE:
        return tree_refuse(tree, "is refused: it is a pickle that would run code");
    case IGNORE:
        return true;
    case STOP:
        tree->root = machine->mark_count ? NULL : top(machine);
        return !tree->root && tree_refuse(tree, CORRUPT);
    case MARK:
        return mark(machine);
    case PUSH_NONE:
        return push(machine, tree_value(tree, VALUE_NONE));
    case PUSH_CONSTANT:
        return push(machine, tree_integer(tree, opcode->operand));
    case PUSH_UNSIGNED:
    case PUSH_SIGNED:
        return push(machine, tree_integer(tree, argument));
    case PUSH_LONG:
    case PUSH_TEXT:
        return push_sized(machine, opcode->action, argument);
    case PUSH_EMPTY:
        return push(machine, tree_value(tree, opcode->operand));
    case MAKE_TUPLE:
    case ADD_TO_LIST:
    case ADD_TO_MAP:
        return gather(machine, opcode);
    case REMEMBER:
        return remember(machine, argument);
    case REMEMBER_NEXT:
        return remember(machine, machine->memo->len);
    case RECALL:
        return recall(machine, argument);
    default:
        return tree_refuse(tree, CORRUPT ", or not plain data in protocol 2 to 5");
    }
}

void pickle_read(struct tree *tree, const uint8_t *bytes, size_t size)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_sized_new(1);
    g_autoptr(GPtrArray) memo = g_ptr_array_new();
    struct machine machine = {
        .tree = tree, .at = bytes, .end = bytes + size, .stack = stack, .memo = memo};
    while (step(&machine))
        continue;
}
