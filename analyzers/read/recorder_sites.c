// An entry's frames, as the Python lines and sites that the library would have recorded.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/recorder.h"

enum {
    MAX_SITES = 4096,
    MAX_LINES = 16384,
    MAX_FRAMES = 128,
    LONGEST_TEXT = 1024,
};

// 0 for a frame of C++, which TORCH_NCCL_TRACE_CPP_STACK adds.
static unsigned line_of(struct dump *dump, GHashTable *known, const struct value *frame)
{
    unsigned id = (uintptr_t)g_hash_table_lookup(known, KEY(frame->hash));
    if (id || dump->lines->len == MAX_LINES)
        return id;
    g_autofree char *file = value_dup_text(value_get(frame, "filename"), LONGEST_TEXT);
    if (!g_str_has_suffix(file, ".py") && *file != '<')
        return 0;
    g_autofree char *function = value_dup_text(value_get(frame, "name"), LONGEST_TEXT);
    size_t size = strlen(function) + strlen(file) + 2;
    struct dump_line *line = g_malloc(sizeof *line + size);
    line->number = value_integer(value_get(frame, "line"), 0);
    g_snprintf(line->text, size, "%s\t%s", function, file);
    g_ptr_array_add(dump->lines, line);
    g_hash_table_insert(known, KEY(frame->hash), KEY(dump->lines->len));
    return dump->lines->len;
}

unsigned dump_site(struct dump *dump, GHashTable *known_sites, GHashTable *known_lines,
                   const struct value *frames)
{
    if (value_length(frames) == 0)
        return 0;
    unsigned id = (uintptr_t)g_hash_table_lookup(known_sites, KEY(frames->hash));
    if (id || dump->sites->len == MAX_SITES)
        return id;
    GString *text = g_string_new("");
    for (size_t i = 0, kept = 0; i < value_length(frames) && kept < MAX_FRAMES; i++) {
        unsigned line = line_of(dump, known_lines, value_item(frames, i));
        if (line)
            g_string_append_printf(text, kept++ ? " %x" : "%x", line);
    }
    g_ptr_array_add(dump->sites, g_string_free(text, false));
    g_hash_table_insert(known_sites, KEY(frames->hash), KEY(dump->sites->len));
    return dump->sites->len;
}
