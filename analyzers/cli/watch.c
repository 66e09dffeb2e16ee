#include "analyzers/cli/watch.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "analyzers/cli/cli.h"
#include "analyzers/cli/remedies.h"
#include "analyzers/render/live_view.h"
#include "tracer/settings.h"

#define LONGEST_SECONDS 1e9

struct watch {
    struct live *live;
    struct live_view view;
    struct news news;
    struct remedy_options remedies;
    int64_t interval;
    int64_t linger;   // negative for the default
    int64_t ended_at; // 0 while the job runs
    bool saw_running;
    bool could_not_look;
};

// More may come if torchrun restarts a job that failed, or if some ranks' files are late.
static int64_t time_to_linger(const struct watch *watch, const json_t *look)
{
    const struct job *job = watch->live->job;
    if (watch->linger >= 0 || !job || !watch->saw_running)
        return MAX(watch->linger, 0);
    const struct process *first = job->processes->pdata[0];
    bool may_restart =
        !json_is_true(json_object_get(look, "clean")) &&
        g_hash_table_contains(first->facts[FACT_LAUNCHER], "TORCHELASTIC_RESTART_COUNT");
    return may_restart || (int)job->ranks->len < job->expected_ranks ? watch->live->patience : 0;
}

static void draw(const struct watch *watch, const json_t *look)
{
    const struct live *live = watch->live;
    g_autofree char *status =
        json_object_size(look) == 0 ? g_strdup_printf("Waiting for a job in %s.", live->directory)
        : live->running
            ? g_strdup_printf("Watching %s. Processes running: %u.", live->directory, live->running)
            : g_strdup_printf("The job in %s has ended. Waiting for more.", live->directory);
    live_view_draw(&watch->view, status, text_at(look, "report"));
}

// True once there is nothing more to wait for.
static bool refresh(struct watch *watch)
{
    struct live *live = watch->live;
    live_update(live);
    json_t *look = watch_look(live, &watch->remedies, false);
    if (!look && !watch->could_not_look)
        cli_fail("The job could not be judged just now. The watch goes on.");
    watch->could_not_look = !look;
    if (json_object_size(look) > 0)
        news_compare(&watch->news, look, live->attempt, live->is_superseded);
    if (look)
        draw(watch, look);
    watch->saw_running |= live->running > 0;
    bool has_ended = live->followed->len > 0 && live->running == 0 && !live->is_superseded;
    int64_t linger = time_to_linger(watch, look);
    json_decref(look);
    if (has_ended && !watch->ended_at && linger && !watch->view.redraws)
        cli_fail("The job has ended. Waiting %g s for more.", (double)linger / SECOND);
    watch->ended_at = !has_ended ? 0 : watch->ended_at ?: live_now();
    return has_ended && live_now() - watch->ended_at >= linger;
}

static int conclude(struct watch *watch)
{
    json_t *look = watch_look(watch->live, &watch->remedies, true);
    live_view_close(&watch->view);
    if (json_object_size(look) == 0) {
        json_decref(look);
        cli_print_problems(watch->live->problems);
        return cli_fail("The job in %s could not be judged.", watch->live->directory);
    }
    news_compare(&watch->news, look, watch->live->attempt, true);
    json_t *report = json_loads(text_at(look, "json"), 0, NULL);
    g_autofree char *text = g_strconcat("The job has ended.\n\n", text_at(look, "report"), NULL);
    news_tell(&watch->news, "end", report, text);
    int status = (int)number_at(look, "status");
    json_decref(report);
    json_decref(look);
    return status;
}

static int follow(struct watch *watch)
{
    for (bool first = true; !ferror(watch->view.out); first = false) {
        int64_t began = live_now();
        if (refresh(watch))
            return conclude(watch);
        if (first && watch->live->followed->len == 0 && !watch->view.redraws)
            cli_fail("Waiting for a job in %s.", watch->live->directory);
        if (watch->news.hooks)
            hooks_tend(watch->news.hooks);
        // It may share a host with the job, so it rests for at least half as long as it works.
        int64_t worked = live_now() - began;
        g_usleep(MAX(watch->interval - worked, MIN(worked / 2, SECOND)) / 1000);
    }
    live_view_close(&watch->view);
    return EXIT_BAD_INPUT;
}

static int find_name(const char *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (g_ascii_strcasecmp(name, names[i]) == 0)
            return i;
    return -1;
}

static int64_t nanos(double seconds)
{
    return (int64_t)(fmin(seconds, LONGEST_SECONDS) * SECOND);
}

int command_watch(const struct command *command, char ***arguments)
{
    g_autofree char *format = NULL;
    g_autofree char *hook = NULL;
    g_autofree char *confidence = NULL;
    double interval = 0.25, patience = 30, linger = NAN;
    struct remedy_options remedies = REMEDY_DEFAULTS;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text (the default), or json for JSON Lines",
         "FORMAT"},
        {"on-finding", 0, 0, G_OPTION_ARG_FILENAME, &hook,
         "Run CMD once for each finding, which it gets as JSON on standard input", "CMD"},
        {"confidence", 0, 0, G_OPTION_ARG_STRING, &confidence,
         "Run CMD once a finding is possible (the default), likely or certain", "LEVEL"},
        {"interval", 0, 0, G_OPTION_ARG_DOUBLE, &interval, "Look this often (0.25)", "SECONDS"},
        {"linger", 0, 0, G_OPTION_ARG_DOUBLE, &linger,
         "When the job has ended, wait this long for another", "SECONDS"},
        {"patience", 0, 0, G_OPTION_ARG_DOUBLE, &patience,
         "Give up on a rank of another host after this much silence (30)", "SECONDS"},
        REMEDY_ENTRIES(remedies),
        {0},
    };
    if (!cli_parse(command, arguments, options,
                   "DIR is the job's trace directory, which need not exist yet; the default is\n"
                   "$LAGGARD_DIR. When the job has ended, the exit status is laggard report's."))
        return EXIT_BAD_INPUT;
    int as_json = find_name(format ?: "text", (const char *[]){"text", "json", "jsonl", NULL});
    int level = find_name(confidence ?: confidence_name(POSSIBLE),
                          (const char *[]){confidence_name(CERTAIN), confidence_name(LIKELY),
                                           confidence_name(POSSIBLE), NULL});
    const char *directory = (*arguments)[1] ?: setting_text(SETTING_DIR);
    if (as_json < 0)
        return cli_fail("The format must be text or json, not '%s'.", format);
    if (level < 0)
        return cli_fail("The confidence must be possible, likely or certain.");
    if (!(interval > 0 && patience > 0) || linger < 0)
        return cli_fail("--interval and --patience must be above 0, and --linger at least 0.");
    if (remedies_problem(&remedies))
        return cli_fail("%s", remedies_problem(&remedies));
    if (g_strv_length(*arguments) > 2)
        return cli_fail("Name one trace directory at most.");
    if (g_file_test(directory, G_FILE_TEST_EXISTS) &&
        (!g_file_test(directory, G_FILE_TEST_IS_DIR) || access(directory, R_OK | X_OK) != 0))
        return cli_fail("%s is not a directory that can be read.", directory);

    signal(SIGCHLD, SIG_DFL);
    struct watch watch = {.live = live_new(directory, nanos(patience)),
                          .view = live_view_open(stdout, as_json),
                          .news = {.tell = live_view_tell,
                                   .listener = &watch.view,
                                   .hooks = hook ? hooks_new(hook) : NULL,
                                   .hook_from = level},
                          .remedies = remedies,
                          .interval = nanos(interval),
                          .linger = isnan(linger) ? -1 : nanos(linger)};
    int status = follow(&watch);
    news_clear(&watch.news);
    live_free(watch.live);
    return cli_finish_output(stdout, "the events", status);
}
