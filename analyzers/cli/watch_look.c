#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzers/cli/verdict.h"
#include "analyzers/cli/watch.h"
#include "analyzers/render/report.h"

struct page {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *open_page(struct page *page)
{
    page->out = open_memstream(&page->text, &page->size);
    if (!page->out)
        _exit(EXIT_BAD_INPUT);
    return page->out;
}

static json_t *close_page(struct page *page)
{
    fclose(page->out);
    json_t *text = json_string(page->text);
    free(page->text);
    return text;
}

static json_t *describe_job(const struct job *job)
{
    g_autofree char *started = report_start_time(job);
    return json_pack("{si si ss}", "ranks", (int)job->ranks->len, "communicators",
                     (int)job->comms->len, "started", started);
}

static json_t *describe(const struct report *report, bool last)
{
    const struct diagnosis *diagnosis = report->diagnosis;
    struct page page;
    json_t *findings = json_array(), *texts = json_array();
    EACH (struct finding, finding, diagnosis->findings) {
        json_array_append_new(findings, render_finding_json(finding));
        render_finding_text(finding, open_page(&page));
        json_array_append_new(texts, close_page(&page));
    }
    uint64_t operations = 0;
    bool clean = true;
    EACH (struct rank, rank, diagnosis->job->ranks) {
        operations += rank->operations;
        clean &= rank->process->end.how == END_EXIT && rank->process->end.status == 0;
    }
    render_text(report, open_page(&page));
    json_t *look =
        json_pack("{so so so ss si sI sb so?}", "job", describe_job(diagnosis->job), "findings",
                  findings, "texts", texts, "verdict", verdict_name(diagnosis->verdict), "status",
                  verdict_exit_code(diagnosis), "operations", (json_int_t)operations, "clean",
                  clean, "report", close_page(&page));
    if (last) {
        render_json(report, open_page(&page));
        json_object_set_new(look, "json", close_page(&page));
    }
    return look;
}

static json_t *judge(struct live *live, const struct remedy_options *remedies, bool last)
{
    live_conclude(live);
    if (!live->job)
        return json_object();
    struct diagnosis *diagnosis = diagnosis_make(live->job, remedies);
    g_ptr_array_extend(live->problems, live->passing, NULL, NULL);
    EACH (char, problem, live->problems)
        g_ptr_array_add(diagnosis->notes, problem);
    return describe(&(struct report){diagnosis, live->jobs}, last);
}

// Nothing is freed: the process's end does that sooner.
static _Noreturn void answer(struct live *live, const struct remedy_options *remedies, bool last,
                             int pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    FILE *out = fdopen(pipe, "w");
    bool written =
        out && json_dumpf(judge(live, remedies, last), out, JSON_COMPACT) == 0 && fclose(out) == 0;
    _exit(written ? 0 : EXIT_BAD_INPUT);
}

json_t *watch_look(struct live *live, const struct remedy_options *remedies, bool last)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t child = fork();
    if (child == 0)
        answer(live, remedies, last, ends[1]);
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    json_t *look = in ? json_loadf(in, 0, NULL) : NULL;
    in ? fclose(in) : close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return look;
}
