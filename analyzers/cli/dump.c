#include "analyzers/cli/cli.h"
#include "analyzers/model/survey.h"
#include "analyzers/read/inputs.h"
#include "analyzers/render/events.h"

int command_dump(const struct command *command, char ***arguments)
{
    if (!cli_parse(command, arguments, NULL,
                   "Processes come one after another. See laggard reference records."))
        return EXIT_BAD_INPUT;
    if (!(*arguments)[1])
        return cli_fail("Name a trace, dumps or profiles, as a directory or as files.");
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources = inputs_find(*arguments + 1, problems);
    EACH (struct source, source, sources) {
        struct process *process = survey_process(source);
        render_events(process, stdout);
        process_free(process);
    }
    cli_print_problems(problems);
    return cli_finish_output(stdout, "the events", sources->len > 0 ? 0 : EXIT_BAD_INPUT);
}
