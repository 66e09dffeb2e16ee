// Notes on long waits that are no fault, or that the trace cannot explain.
#include "analyzers/diagnose/roots.h"
#include "analyzers/diagnose/words.h"

static const char *words_wait(const struct node *meeting)
{
    g_autoptr(GPtrArray) ranks = meeting_ranks(meeting);
    return words_format("%s waited %s in %s", words_ranks(ranks),
                        words_duration(meeting->until - meeting->since), words_node(meeting));
}

void note_doubts(struct inquiry *inquiry, GPtrArray *doubts)
{
    struct diagnosis *diagnosis = inquiry->diagnosis;
    g_autoptr(GPtrArray) excused = g_ptr_array_new();
    g_autoptr(GPtrArray) unproven = g_ptr_array_new();
    const struct node *wait = NULL;
    bool any_busy = false;
    EACH (struct node, doubt, doubts) {
        bool is_busy = root_is_busy(inquiry, doubt),
             is_excused = is_busy || root_is_idle(inquiry, doubt);
        any_busy |= is_busy;
        if (is_excused)
            standing_of(inquiry, doubt->rank)->condition =
                is_busy ? "busy-elsewhere" : "never-issued";
        if (doubt->rank)
            g_ptr_array_add(is_excused ? excused : unproven, doubt->rank);
        if (doubt->awaited && (!wait || doubt->awaited->since < wait->since))
            wait = doubt->awaited;
    }
    if (!wait || diagnosis->findings->len > 0)
        return;
    if (excused->len == doubts->len) {
        ADD_LINE(diagnosis->notes, "%s, while %s %s.", words_wait(wait), words_ranks(excused),
                 any_busy ? "kept busy elsewhere" : "had nothing to send, as in an idle server");
        return;
    }
    diagnosis->evidence_is_thin = true;
    ADD_LINE(diagnosis->notes, "%s, and the trace cannot show for whom.%s", words_wait(wait),
             unproven->len ? words_format(" The waits lead to %s, of which too little is known.",
                                          words_ranks(unproven))
                           : "");
}

// A job that was stopped partway through a long wait is not known to have been healthy.
void note_if_cut_short(struct inquiry *inquiry, GPtrArray *graph)
{
    struct diagnosis *diagnosis = inquiry->diagnosis;
    EACH (struct node, node, graph) {
        if (diagnosis->evidence_is_thin || diagnosis->findings->len > 0)
            return;
        if (node->kind != NODE_MEETING || node->source ||
            node->until - node->since < inquiry->threshold / 3 ||
            node->longest->rank->process->coverage.running)
            continue;
        diagnosis->evidence_is_thin = true;
        ADD_LINE(diagnosis->notes, "%s until the trace ends: too short to call a hang.",
                 words_wait(node));
    }
}
