#include "analyzers/cli/cli.h"
#include "analyzers/read/salvage.h"
#include "tracer/settings.h"

int command_collect(const struct command *command, char ***arguments)
{
    if (!cli_parse(command, arguments, NULL,
                   "Run it on each host after a job that did not end under laggard run.\n"
                   "DIR is the job's trace directory; the default is $LAGGARD_DIR."))
        return EXIT_BAD_INPUT;
    if (g_strv_length(*arguments) > 2)
        return cli_fail("Name one trace directory at most.");
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    unsigned salvaged = salvage_spools((*arguments)[1] ?: setting_text(SETTING_DIR), problems);
    cli_print_problems(problems);
    printf("Salvaged the records of %u dead %s.\n", salvaged,
           salvaged == 1 ? "process" : "processes");
    return problems->len > 0 ? EXIT_BAD_INPUT : 0;
}
