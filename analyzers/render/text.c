#include "analyzers/model/grouping.h"
#include "analyzers/render/pace_text.h"
#include "analyzers/render/report.h"
#include "analyzers/render/terminal.h"

enum {
    OTHER_JOBS_SHOWN = 10
};

#define COUNTED(count, noun) (count), (count) == 1 ? noun : noun "s"

static const char *const fault_lines[] = {
    [FAULT_APPLICATION] = "the fault is the application's",
    [FAULT_NCCL] = "the fault is NCCL's",
    [FAULT_UNDETERMINED] = "whose fault it is cannot be determined",
};

static bool is_imported(const struct job *job)
{
    return ((struct process *)job->processes->pdata[0])->source->dump;
}

static void print_headline(const struct diagnosis *diagnosis, FILE *out)
{
    const struct job *job = diagnosis->job;
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    uint64_t operations = 0;
    EACH (struct rank, rank, job->ranks) {
        g_hash_table_add(hosts, rank->process->host);
        operations += rank->operations;
    }
    g_autofree char *verdict = g_ascii_strup(verdict_name(diagnosis->verdict), -1);
    g_autofree char *length = describe_length(diagnosis->pacing, operations);
    g_autofree char *slowdown = describe_slowdown(diagnosis);
    g_autofree char *place =
        ((struct process *)job->processes->pdata[0])->source->profile
            ? g_strdup("from PyTorch's profiler")
        : is_imported(job) ? g_strdup("from Flight Recorder")
                           : g_strdup_printf("%u %s", COUNTED(g_hash_table_size(hosts), "host"));
    terminal_line(out, "%s  %u %s, %s, %s%s", verdict, COUNTED(job->ranks->len, "rank"), place,
                  length, slowdown);
}

void render_finding_text(const struct finding *finding, FILE *out)
{
    terminal_line(out, "%-76s %s", finding->summary, confidence_name(finding->confidence));
    EACH (char, line, finding->evidence)
        terminal_line(out, "  %s", line);
    if (finding->fault)
        terminal_line(out, "  %s", fault_lines[finding->fault]);
    terminal_line(out, "  -> %s", finding->action);
    if (finding->impact)
        print_advice(finding->impact, out);
}

static void print_job(const struct job *job, FILE *out)
{
    const struct process *first = ((struct rank *)job->ranks->pdata[0])->process;
    g_autoptr(GString) line = g_string_new("");
    g_autofree char *started = report_start_time(job);
    g_string_printf(line, "%s %s", is_imported(job) ? "The dumps begin at" : "Started", started);
    const char *versions[][2] = {{"nccl", "NCCL"}, {"driver", "driver"}, {"cuda-driver", "CUDA"}};
    for (unsigned i = 0; i < G_N_ELEMENTS(versions); i++) {
        const char *version = g_hash_table_lookup(first->facts[FACT_VERSION], versions[i][0]);
        if (version)
            g_string_append_printf(line, ", %s %s", versions[i][1], version);
    }
    fputc('\n', out);
    terminal_line(out, "%s. Ranks are numbered by %s.", line->str, report_numbering(job));
}

static void print_other_jobs(const struct report *report, FILE *out)
{
    GPtrArray *jobs = report->jobs;
    if (jobs->len > 1)
        fputs("\nOther jobs and attempts here, newest first (report one with --job N):\n", out);
    for (unsigned i = 0; i < jobs->len && i <= OTHER_JOBS_SHOWN; i++) {
        const struct job *job = jobs->pdata[i];
        if (job == report->diagnosis->job)
            continue;
        g_autofree char *started = report_start_time(job);
        g_autofree char *ids = grouping_launcher_ids(job->processes->pdata[0]);
        terminal_line(out, "  %u  %s  %u %s  %s", i, started, job->processes->len,
                      job->processes->len == 1 ? "process" : "processes", ids);
    }
    if (jobs->len > OTHER_JOBS_SHOWN + 1)
        fprintf(out, "  and %u more\n", jobs->len - OTHER_JOBS_SHOWN - 1);
}

void render_text(const struct report *report, FILE *out)
{
    const struct diagnosis *diagnosis = report->diagnosis;
    print_headline(diagnosis, out);
    EACH (struct finding, finding, diagnosis->findings) {
        fputc('\n', out);
        render_finding_text(finding, out);
    }
    if (diagnosis->findings->len == 0)
        fputs(diagnosis->verdict == VERDICT_HEALTHY ? "\nNo rank is at fault.\n"
                                                    : "\nThe evidence is too thin to say.\n",
              out);
    if (diagnosis->pacing)
        print_pacing(diagnosis, out);
    if (diagnosis->notes->len > 0)
        fputs("\nNotes:\n", out);
    EACH (char, note, diagnosis->notes)
        terminal_line(out, "  %s", note);
    print_job(diagnosis->job, out);
    print_other_jobs(report, out);
}
