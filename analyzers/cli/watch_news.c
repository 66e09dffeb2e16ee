// A finding is the same one for as long as its cause and its culprits are.
#include <inttypes.h>
#include <string.h>

#include "analyzers/cli/watch.h"

// Ranks reach a mismatch, or die in a cancellation, one after another. A look may come between.
#define SETTLING_TIME (400 * MILLISECOND)
// How long a finding must stay away to have cleared. A slowdown is judged by statistics, which can
// hover at their threshold.
#define FAILURE_GONE (SECOND / 2)
#define SLOWDOWN_GONE (30 * SECOND)

struct standing {
    json_t *finding; // NULL until it has been told
    int64_t first_seen, last_seen;
    int64_t operations; // the job's, by then
    int urgency;        // the highest that was told
    bool is_present;
    bool was_replaced;
    bool hook_has_run;
};

static void free_standing(struct standing *standing)
{
    json_decref(standing->finding);
    g_free(standing);
}

static json_t *make_event(const char *name, json_t *details)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format_iso8601(now);
    json_t *event = json_pack("{ss ss}", "event", name, "time", time);
    json_object_update(event, details);
    return event;
}

void news_tell(const struct news *news, const char *name, json_t *details, const char *text)
{
    json_t *event = make_event(name, details);
    news->tell(news->listener, event, text);
    json_decref(event);
}

static void compare_job(struct news *news, json_t *job, unsigned attempt)
{
    bool is_new = !news->job || attempt != news->attempt;
    if (is_new) {
        g_clear_pointer(&news->standing, g_hash_table_unref);
        news->standing =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)free_standing);
    }
    json_object_set_new(job, "attempt", json_integer(attempt));
    if (json_equal(job, news->job))
        return;
    g_autofree char *text =
        g_strdup_printf("%s: ranks %" PRId64 ", communicators %" PRId64 ".\n",
                        !is_new   ? "The job has grown"
                        : attempt ? "A new job or attempt"
                                  : "Following the job",
                        number_at(job, "ranks"), number_at(job, "communicators"));
    news_tell(news, "job", job, text);
    json_decref(news->job);
    news->job = json_incref(job);
    news->attempt = attempt;
}

// Findings of one look that are alike take a standing each.
static struct standing *standing_for(const struct news *news, const json_t *finding)
{
    g_autofree char *culprits = json_dumps(json_object_get(finding, "culprits"), JSON_COMPACT);
    for (unsigned twin = 0;; twin++) {
        g_autofree char *key = g_strdup_printf("%s%s%u", text_at(finding, "cause"), culprits, twin);
        struct standing *standing = g_hash_table_lookup(news->standing, key);
        if (!standing)
            g_hash_table_insert(news->standing, g_steal_pointer(&key),
                                standing = g_new0(struct standing, 1));
        if (!standing->is_present)
            return standing;
    }
}

static void run_hook(const struct news *news, struct standing *standing)
{
    const char *confidence = text_at(standing->finding, "confidence");
    for (enum confidence level = CERTAIN; news->hooks && level <= news->hook_from; level++) {
        if (standing->hook_has_run || strcmp(confidence, confidence_name(level)) != 0)
            continue;
        json_t *event = make_event("finding", standing->finding);
        hooks_add(news->hooks, event);
        json_decref(event);
        standing->hook_has_run = true;
    }
}

static bool is_slowdown(const json_t *finding)
{
    const char *kinds[] = {"straggler", "slow-link", "imbalance", "slowdown", NULL};
    return g_strv_contains(kinds, text_at(finding, "kind"));
}

static bool follows_a_wait(const json_t *finding)
{
    const char *kinds[] = {"absent", "deadlock", "stall", NULL};
    return g_strv_contains(kinds, text_at(finding, "kind"));
}

// Grows with a slowdown's tier, and with each step up its ladder of advice.
static int urgency_of(const json_t *finding)
{
    int urgency = 0;
    for (enum tier tier = TIER_WATCH; tier <= TIER_NOW; tier++)
        urgency += strcmp(text_at(finding, "tier"), tier_name(tier)) == 0 ? tier : 0;
    size_t index;
    json_t *rung;
    json_array_foreach(json_object_get(finding, "advice"), index, rung) urgency +=
        json_is_true(json_object_get(rung, "recommended")) ? index : 0;
    return urgency;
}

// True if it is new.
static bool compare_finding(const struct news *news, json_t *look, size_t index, bool last)
{
    json_t *finding = json_array_get(json_object_get(look, "findings"), index);
    const char *text = json_string_value(json_array_get(json_object_get(look, "texts"), index));
    struct standing *standing = standing_for(news, finding);
    bool is_new = !standing->first_seen;
    standing->first_seen = standing->first_seen ?: live_now();
    standing->last_seen = live_now();
    standing->operations = number_at(look, "operations");
    standing->is_present = true;
    standing->was_replaced = false;
    bool has_settled = last || follows_a_wait(finding) || is_slowdown(finding);
    if (!has_settled && live_now() - standing->first_seen < SETTLING_TIME)
        return is_new;
    if (strcmp(text_at(finding, "confidence"), text_at(standing->finding, "confidence")) != 0 ||
        urgency_of(finding) > standing->urgency)
        news_tell(news, standing->finding ? "changed" : "finding", finding, text ?: "\n");
    json_decref(standing->finding);
    standing->finding = json_incref(finding);
    standing->urgency = MAX(standing->urgency, urgency_of(finding));
    run_hook(news, standing);
    return is_new;
}

static void tell_cleared(const struct news *news, struct standing *standing, const json_t *look)
{
    bool has_failed = strcmp(text_at(look, "verdict"), "failed") == 0;
    bool went_on = number_at(look, "operations") > standing->operations ||
                   json_is_true(json_object_get(look, "clean"));
    const char *const *reason =
        standing->was_replaced && has_failed
            ? (const char *[]){"replaced", "Replaced by a later finding"}
        : went_on ? (const char *[]){"recovered", "Cleared, as the job has recovered"}
                  : (const char *[]){"withdrawn", "Withdrawn, as the evidence no longer shows it"};
    json_object_set_new(standing->finding, "reason", json_string(reason[0]));
    g_autofree char *text =
        g_strdup_printf("%s: %s\n", reason[1], text_at(standing->finding, "summary"));
    news_tell(news, "cleared", standing->finding, text);
}

void news_compare(struct news *news, json_t *look, unsigned attempt, bool last)
{
    compare_job(news, json_object_get(look, "job"), attempt);
    bool any_new = false;
    for (size_t i = 0; i < json_array_size(json_object_get(look, "findings")); i++)
        any_new |= compare_finding(news, look, i, last);
    GHashTableIter each;
    g_hash_table_iter_init(&each, news->standing);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct standing *standing = value;
        int64_t patience = is_slowdown(standing->finding) ? SLOWDOWN_GONE : FAILURE_GONE;
        standing->was_replaced |= any_new && !standing->is_present;
        if (!standing->is_present && !standing->finding) {
            g_hash_table_iter_remove(&each);
        } else if (!standing->is_present &&
                   (last || live_now() - standing->last_seen >= patience)) {
            tell_cleared(news, standing, look);
            g_hash_table_iter_remove(&each);
        } else {
            standing->is_present = false;
        }
    }
}

void news_clear(struct news *news)
{
    json_decref(news->job);
    g_clear_pointer(&news->standing, g_hash_table_unref);
    g_clear_pointer(&news->hooks, hooks_free);
}
