#include "analyzers/render/pace_text.h"

#include <inttypes.h>

#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/render/terminal.h"

enum {
    CHANGES_SHOWN = 6
};

static const char *with_commas(uint64_t number)
{
    GString *digits = g_string_new("");
    g_string_printf(digits, "%" PRIu64, number);
    for (gssize at = (gssize)digits->len - 3; at > 0; at -= 3)
        g_string_insert_c(digits, at, ',');
    return words_keep(digits);
}

// In UTC, as the report's other times are.
static const char *time_of_day(int64_t time)
{
    int64_t seconds = MAX(time, 0) / SECOND;
    return words_format("%02d:%02d:%02d", (int)(seconds / 3600 % 24), (int)(seconds / 60 % 60),
                        (int)(seconds % 60));
}

char *describe_length(const struct pacing *pacing, uint64_t operations)
{
    bool in_steps = pacing && !pacing->in_windows;
    char *text =
        g_strdup_printf("%s %s", with_commas(in_steps ? (uint64_t)pacing->count : operations),
                        in_steps          ? "steps"
                        : operations == 1 ? "operation"
                                          : "operations");
    words_release();
    return text;
}

char *describe_slowdown(const struct diagnosis *diagnosis)
{
    const struct impact *first = NULL;
    int64_t until = 0;
    EACH (struct finding, finding, diagnosis->findings) {
        const struct impact *impact = finding->impact;
        if (!impact)
            continue;
        first = !first || impact->since_step < first->since_step ? impact : first;
        until = until < 0 || impact->until_step < 0 ? -1 : MAX(until, impact->until_step);
    }
    if (!first)
        return g_strdup("");
    GString *text = g_string_new("");
    g_string_printf(text, "; %.2fx slower than it could be", diagnosis->slowdown);
    bool in_steps = !diagnosis->pacing->in_windows;
    if (first->since_step && in_steps)
        g_string_append_printf(text, ", %s step %s (%s)", until < 0 ? "since" : "from",
                               with_commas(first->since_step), time_of_day(first->since));
    else if (first->since_step)
        g_string_append_printf(text, ", %s %s", until < 0 ? "since" : "for a while from",
                               time_of_day(first->since));
    if (until >= 0 && in_steps)
        g_string_append_printf(text, "%s until step %s", first->since_step ? "" : ",",
                               with_commas(until));
    words_release();
    return g_string_free(text, false);
}

void print_advice(const struct impact *impact, FILE *out)
{
    for (unsigned i = 0; impact->advice->len > 1 && i < impact->advice->len; i++) {
        const struct advice *advice = AT(impact->advice, struct advice, i);
        const char *gain =
            advice->remedy == REMEDY_WAIT ? ""
            : advice->gain < 1.005
                ? "; no gain"
                : words_format("; %.2fx faster, and pays for itself in %s", advice->gain,
                               words_seconds(advice->cost / (1 - 1 / advice->gain)));
        terminal_line(out, "     %c %-9s  %s%s", advice->recommended ? '*' : ' ',
                      remedy_name(advice->remedy), advice->text, gain);
    }
    words_release();
}

static void print_stages(const GArray *stages, FILE *out)
{
    if (stages->len > 0)
        fputs("  Stage  Compute  Idle: warm-up   steady    drain  Ranks\n", out);
    for (unsigned i = 0; i < stages->len; i++) {
        const struct stage *stage = AT(stages, struct stage, i);
        terminal_line(out, "  %5u %8s %14s %8s %8s  %s", i + 1, words_seconds(stage->compute),
                      words_seconds(stage->bubbles.warm_up), words_seconds(stage->bubbles.steady),
                      words_seconds(stage->bubbles.drain), words_who(stage->ranks));
    }
}

void print_pacing(const struct diagnosis *diagnosis, FILE *out)
{
    const struct pacing *pacing = diagnosis->pacing;
    fputc('\n', out);
    if (pacing->in_windows)
        terminal_line(out, "The calls have no period, and were judged in %s windows of time.",
                      with_commas(pacing->count));
    else
        terminal_line(out, "A step takes %s. Parallelism: %u data, %u tensor, %u pipeline.",
                      words_seconds(pacing->seconds), pacing->data, pacing->tensor,
                      MAX(pacing->stages->len, 1));
    for (unsigned i = 0; i < MIN(pacing->changes->len, CHANGES_SHOWN); i++) {
        const struct change *change = AT(pacing->changes, struct change, i);
        terminal_line(out, "  From step %s (%s), steps are %.0f%% %s.", with_commas(change->step),
                      time_of_day(change->time), 100 * fabs(change->ratio - 1),
                      change->ratio > 1 ? "longer" : "shorter");
    }
    if (pacing->changes->len > CHANGES_SHOWN)
        fprintf(out, "  Their length changes %u more times.\n",
                pacing->changes->len - CHANGES_SHOWN);
    print_stages(pacing->stages, out);
    words_release();
}
