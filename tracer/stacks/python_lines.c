#include "tracer/stacks/python_lines.h"

enum {
    MAX_TABLE_BYTES = 1 << 20,
    INSTRUCTION_BYTES = 2,
    NO_LINE_IN_PAIRS = -128,
};

// The kinds of entry in a location table. Those below the first keep the line.
enum {
    LOCATION_NEAR_LINE = 10, // to 12, which add 0 to 2
    LOCATION_NO_COLUMNS = 13,
    LOCATION_LONG = 14,
    LOCATION_NONE = 15,
};

// 3.10: pairs of a size in bytes and a change of line.
static int64_t line_in_pairs(struct peek_cursor *table, int64_t line, uint64_t offset)
{
    for (uint64_t end = 0; peek_has_more(table);) {
        end += peek_next(table, 1);
        int change = (int)(peek_next(table, 1) ^ 0x80) - 0x80;
        line += change == NO_LINE_IN_PAIRS ? 0 : change;
        if (offset < end)
            return change == NO_LINE_IN_PAIRS ? 0 : line;
    }
    return 0;
}

// Six bits a byte, lowest first, with the sign in the very lowest.
static int64_t next_change(struct peek_cursor *table)
{
    uint64_t value = 0, byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
        byte = peek_next(table, 1);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

// 3.11 on: only an entry's first byte has its top bit set, so the columns can be skipped unread.
static int64_t line_in_locations(struct peek_cursor *table, int64_t line, uint64_t offset)
{
    for (uint64_t end = 0; peek_has_more(table);) {
        uint64_t head = peek_next(table, 1);
        if (!(head & 0x80))
            continue;
        int kind = (int)(head >> 3 & 0xf);
        if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG)
            line += next_change(table);
        else if (kind >= LOCATION_NEAR_LINE && kind != LOCATION_NONE)
            line += kind - LOCATION_NEAR_LINE;
        end += ((head & 7) + 1) * INSTRUCTION_BYTES;
        if (offset < end)
            return kind == LOCATION_NONE ? 0 : line;
    }
    return 0;
}

static int64_t line_of(const struct python_layout *layout, struct peek *peek,
                       const struct python_frame *frame)
{
    uintptr_t bytes = peek_word(peek, frame->code + layout->code.line_table);
    uint64_t size = peek_word(peek, bytes + PYTHON_OBJECT_LENGTH);
    struct peek_cursor table = {peek, bytes + PYTHON_BYTES_DATA, bytes + PYTHON_BYTES_DATA + size,
                                size > MAX_TABLE_BYTES};
    int64_t first = (int32_t)peek_number(peek, frame->code + layout->code.first_line, 4);
    if (!layout->code.instructions)
        return line_in_pairs(&table, first, frame->instruction * INSTRUCTION_BYTES);
    return line_in_locations(&table, first,
                             frame->instruction - frame->code - layout->code.instructions);
}

static char *append_utf8(char *text, uint32_t letter)
{
    unsigned more = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
    if (!more) {
        *text++ = (char)(letter < ' ' ? '?' : letter);
        return text;
    }
    *text++ = (char)(0xff80 >> more | letter >> 6 * more);
    while (more-- > 0)
        *text++ = (char)(0x80 | (letter >> 6 * more & 0x3f));
    return text;
}

// Keeps the end of a string that is too long, since that tells more of a path.
static char *append_string(const struct python_layout *layout, struct peek *peek, uintptr_t string,
                           char *text, size_t capacity)
{
    uint64_t state = peek_number(peek, string + PYTHON_STRING_STATE, 1);
    uint64_t length = peek_word(peek, string + PYTHON_OBJECT_LENGTH);
    size_t width = python_string_width(state);
    if (!width)
        return append_utf8(text, '?');
    bool is_ascii = state & PYTHON_STRING_IS_ASCII;
    uintptr_t letters = string + python_string_start(layout, state);
    size_t room = (capacity - 1) / (is_ascii ? 1 : 4);
    for (uint64_t i = length > room ? length - room : 0; i < length; i++) {
        uint32_t letter = peek_number(peek, letters + i * width, width);
        text = append_utf8(text, is_ascii ? letter & 0x7f : letter);
    }
    return text;
}

bool python_describe(const struct python *python, struct peek *peek,
                     const struct python_frame *frame, struct python_line *line)
{
    const struct python_layout *layout = &python->layout;
    if (peek_word(peek, frame->code + PYTHON_OBJECT_TYPE) != python->code_type)
        return false;
    char *text = append_string(layout, peek, peek_word(peek, frame->code + layout->code.name),
                               line->text, PYTHON_NAME_BYTES);
    *text++ = '\t';
    *append_string(layout, peek, peek_word(peek, frame->code + layout->code.file), text,
                   PYTHON_FILE_BYTES) = '\0';
    line->number = line_of(layout, peek, frame);
    return true;
}
