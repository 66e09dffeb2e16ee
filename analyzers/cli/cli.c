#include "analyzers/cli/cli.h"

#include <errno.h>
#include <string.h>

#include "analyzers/render/terminal.h"

bool cli_parse(const struct command *command, char ***arguments, const GOptionEntry *options,
               const char *help)
{
    g_autofree char *name = g_strconcat("laggard ", command->name, NULL);
    g_set_prgname(name);
    g_autoptr(GOptionContext) context = g_option_context_new(command->operands);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, help);
    // Whatever follows the job's command belongs to the job.
    g_option_context_set_strict_posix(context, command->run == command_run);
    if (options)
        g_option_context_add_main_entries(context, options, NULL);
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse_strv(context, arguments, &error)) {
        cli_fail("%s. See %s --help.", error->message, name);
        return false;
    }
    char **operands = *arguments + 1;
    if (g_strcmp0(*operands, "--") == 0) {
        size_t count = g_strv_length(operands);
        g_free(*operands);
        memmove(operands, operands + 1, count * sizeof *operands);
    }
    return true;
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    terminal_line(stderr, "laggard: %s", message);
    return EXIT_BAD_INPUT;
}

void cli_print_problems(GPtrArray *problems)
{
    for (unsigned i = 0; i < problems->len; i++)
        cli_fail("%s", (char *)problems->pdata[i]);
}

int cli_finish_output(FILE *out, const char *name, int code)
{
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? cli_fail("Cannot write %s: %s.", name, g_strerror(errno))
                                      : code;
}
