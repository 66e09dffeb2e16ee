#include "analyzers/diagnose/frames.h"

#include <inttypes.h>
#include <string.h>

#include "analyzers/read/symbols.h"

enum {
    MAX_DEPTH = 128
};

static void free_frame(struct frame *frame)
{
    g_free(frame->text);
    g_free(frame);
}

static void add_frame(GPtrArray *frames, enum layer layer, unsigned depth, char *text)
{
    struct frame *frame = g_new(struct frame, 1);
    *frame = (struct frame){g_utf8_make_valid(text, -1), layer, depth};
    g_ptr_array_add(frames, frame);
    g_free(text);
}

static void add_address(GPtrArray *frames, const struct code *code, uint64_t address, bool is_exact,
                        unsigned depth)
{
    const struct module *module = code_module_at(code, address);
    if (!module) {
        add_frame(frames, LAYER_PLUMBING, depth, g_strdup_printf("0x%" PRIx64, address));
        return;
    }
    const char *library = basename(module->path);
    uint64_t offset = address - module->place.base;
    // A return address may belong to the next line, or the next function.
    const GArray *symbols = symbols_at(module->build_id, module->path, offset - !is_exact);
    if (symbols->len == 0)
        add_frame(frames, layer_of_native(module->path, NULL), depth,
                  g_strdup_printf("%s+0x%" PRIx64, library, offset));
    for (unsigned i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        add_frame(frames, layer_of_native(module->path, symbol->function), depth,
                  symbol->file ? g_strdup_printf("%s (%s:%d)", symbol->function,
                                                 basename(symbol->file), symbol->line)
                               : g_strdup_printf("%s (%s)", symbol->function, library));
    }
}

GPtrArray *frames_of_native(const struct code *code, const char *addresses)
{
    GPtrArray *frames = g_ptr_array_new_with_free_func((GDestroyNotify)free_frame);
    for (unsigned depth = 0; depth < MAX_DEPTH; depth++) {
        addresses += strspn(addresses, " ");
        bool is_exact = *addresses == EXACT_ADDRESS_MARK;
        char *end;
        uint64_t address = g_ascii_strtoull(addresses + is_exact, &end, 16);
        if (end == addresses + is_exact)
            break;
        add_address(frames, code, address, is_exact, depth);
        addresses = end;
    }
    return frames;
}

// A package's file is known by its path within the packages.
static const char *short_path(const char *file, enum layer layer)
{
    const char *packages = g_strrstr(file, "-packages/");
    return packages ? packages + strlen("-packages/") : layer == LAYER_JOB ? file : basename(file);
}

GPtrArray *frames_of_python(GPtrArray *lines)
{
    GPtrArray *frames = g_ptr_array_new_with_free_func((GDestroyNotify)free_frame);
    const char *previous = "";
    EACH (struct python_line, line, lines) {
        enum layer layer = layer_of_python(line->file);
        bool is_repeat = layer == LAYER_JOB && strcmp(line->file, previous) == 0;
        const char *file = is_repeat ? basename(line->file) : short_path(line->file, layer);
        add_frame(frames, layer, frames->len,
                  g_strdup_printf("%s (%s:%" PRId64 ")", line->function, file, line->number));
        previous = layer == LAYER_JOB ? line->file : previous;
    }
    return frames;
}

enum layer frames_best_layer(GPtrArray *frames)
{
    enum layer best = LAYER_COUNT;
    EACH (struct frame, frame, frames)
        best = MIN(best, frame->layer);
    return best;
}

unsigned frames_append(GString *phrase, GPtrArray *frames, const unsigned quotas[LAYER_COUNT],
                       bool with_innermost)
{
    unsigned shown[LAYER_COUNT] = {0}, depth = 0;
    const char *separator = "";
    EACH (struct frame, frame, frames) {
        if (shown[frame->layer]++ < quotas[frame->layer] || (with_innermost && !*separator)) {
            g_string_append_printf(phrase, "%s%s", separator, frame->text);
            separator = " < ";
            depth = frame->depth;
        } else if (*separator) {
            separator = " < ... < ";
        }
    }
    return depth;
}
