#include "analyzers/cli/cli.h"

#include "analyzers/model/code.h"
#include "analyzers/model/survey.h"
#include "analyzers/read/inputs.h"
#include "analyzers/render/threads.h"
#include "tracer/settings.h"

static void read_snapshots(struct process *process)
{
    process->code->snapshots.keeps_every_task = true;
    struct source_reader *reader = source_open(process->source, false);
    for (const struct record *record; (record = source_next(reader));)
        code_observe(process->code, record);
    process->coverage = reader->coverage;
    source_close(reader);
}

int command_stacks(const struct command *command, char ***arguments)
{
    int rank = -1;
    const GOptionEntry options[] = {
        {"rank", 0, 0, G_OPTION_ARG_INT, &rank, "Only the launcher's rank N", "N"},
        {0},
    };
    if (!cli_parse(command, arguments, options,
                   "PATH is a trace directory or a segment file; the default is $LAGGARD_DIR.\n"
                   "Exit status: 0 stacks shown, 2 bad usage or input, 3 none were recorded."))
        return EXIT_BAD_INPUT;
    char *default_paths[] = {(char *)setting_text(SETTING_DIR), NULL};
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources =
        inputs_find((*arguments)[1] ? *arguments + 1 : default_paths, problems);
    bool shown = false;
    EACH (struct source, source, sources) {
        struct process *process = survey_process(source);
        if (rank < 0 || process_launcher_rank(process) == rank) {
            read_snapshots(process);
            shown |= render_threads(process, stdout);
        }
        process_free(process);
    }
    cli_print_problems(problems);
    if (sources->len == 0)
        return EXIT_BAD_INPUT;
    if (!shown)
        cli_fail("No stacks were recorded%s. They are taken at a stall or a fatal signal.",
                 rank < 0 ? "" : " for that rank");
    return cli_finish_output(stdout, "the stacks", shown ? 0 : EXIT_TOO_THIN);
}
