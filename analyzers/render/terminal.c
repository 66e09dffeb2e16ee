#include "analyzers/render/terminal.h"

void terminal_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = g_utf8_make_valid(raw, -1);
    for (const char *at = line; *at; at = g_utf8_next_char(at)) {
        if (g_unichar_isprint(g_utf8_get_char(at)))
            fwrite(at, 1, g_utf8_next_char(at) - at, out);
        else
            fputc('?', out);
    }
    fputc('\n', out);
}
