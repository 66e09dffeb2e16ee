#include "analyzers/read/problems.h"

enum {
    MAX_PROBLEMS = 50
};

void problems_add(GPtrArray *problems, const char *format, ...)
{
    if (problems->len > MAX_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = g_utf8_make_valid(raw, -1);
    if (g_ptr_array_find_with_equal_func(problems, message, g_str_equal, NULL))
        return;
    g_ptr_array_add(problems, problems->len < MAX_PROBLEMS
                                  ? g_steal_pointer(&message)
                                  : g_strdup("More input is damaged than can be listed."));
}
