#include "analyzers/render/report.h"

#include <errno.h>

#include "analyzers/cli/cli.h"
#include "analyzers/cli/remedies.h"
#include "analyzers/cli/verdict.h"
#include "analyzers/model/grouping.h"
#include "analyzers/model/ranks.h"
#include "analyzers/model/reading.h"
#include "analyzers/read/inputs.h"
#include "tracer/settings.h"

typedef void renderer(const struct report *report, FILE *out);

static renderer *find_format(const char *name)
{
    if (!name || g_ascii_strcasecmp(name, "text") == 0)
        return render_text;
    return g_ascii_strcasecmp(name, "json") == 0 ? render_json : NULL;
}

static int write_report(const struct report *report, renderer *render, const char *path)
{
    FILE *out = path ? fopen(path, "we") : stdout;
    if (!out)
        return cli_fail("Cannot write %s: %s.", path, g_strerror(errno));
    render(report, out);
    return cli_finish_output(out, path ?: "the report", verdict_exit_code(report->diagnosis));
}

int command_report(const struct command *command, char ***arguments)
{
    g_autofree char *format = NULL;
    g_autofree char *output = NULL;
    int chosen = 0;
    struct remedy_options remedies = REMEDY_DEFAULTS;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text (the default) or json", "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write the report to FILE", "FILE"},
        {"job", 0, 0, G_OPTION_ARG_INT, &chosen, "Report job N, where 0 is the newest", "N"},
        REMEDY_ENTRIES(remedies),
        {0},
    };
    if (!cli_parse(
            command, arguments, options,
            "PATH is a trace, Flight Recorder's dumps or PyTorch's profiles, as a directory or\n"
            "as files. The default is $LAGGARD_DIR.\n"
            "Exit status: 0 no finding, 1 findings, 2 bad usage or input, 3 too thin to say."))
        return EXIT_BAD_INPUT;
    renderer *render = find_format(format);
    if (!render)
        return cli_fail("The format must be text or json, not '%s'.", format);
    if (remedies_problem(&remedies))
        return cli_fail("%s", remedies_problem(&remedies));

    char *default_paths[] = {(char *)setting_text(SETTING_DIR), NULL};
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources =
        inputs_find((*arguments)[1] ? *arguments + 1 : default_paths, problems);
    g_autoptr(GPtrArray) jobs = grouping_find_jobs(sources);
    if (jobs->len == 0) {
        cli_print_problems(problems);
        return EXIT_BAD_INPUT;
    }
    if (chosen < 0 || (unsigned)chosen >= jobs->len)
        return cli_fail("There is no job %d: the input holds jobs 0 to %u.", chosen, jobs->len - 1);

    struct job *job = jobs->pdata[chosen];
    ranks_build(job);
    reading_run(job);
    struct diagnosis *diagnosis = diagnosis_make(job, &remedies);
    const struct dump *dump = ((struct process *)job->processes->pdata[0])->source->dump;
    if (dump)
        g_ptr_array_extend(diagnosis->notes, dump->set->notes, (GCopyFunc)(void (*)(void))g_strdup,
                           NULL);
    EACH (char, problem, problems)
        g_ptr_array_add(diagnosis->notes, g_strdup(problem));
    int code = write_report(&(struct report){diagnosis, jobs}, render, output);
    diagnosis_free(diagnosis);
    return code;
}
