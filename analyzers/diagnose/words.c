#include "analyzers/diagnose/words.h"

#include <inttypes.h>

#include "analyzers/model/nccl_terms.h"

enum {
    MAX_RANGES = 12
};

static GPtrArray *phrases;

const char *words_keep(GString *phrase)
{
    phrases = phrases ?: g_ptr_array_new_with_free_func(g_free);
    char *text = g_string_free(phrase, false);
    g_ptr_array_add(phrases, text);
    return text;
}

const char *words_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    GString *phrase = g_string_new("");
    g_string_vprintf(phrase, format, arguments);
    va_end(arguments);
    return words_keep(phrase);
}

void words_release(void)
{
    g_clear_pointer(&phrases, g_ptr_array_unref);
}

const char *words_rank(const struct rank *rank)
{
    GString *phrase = g_string_new("");
    g_string_printf(phrase, "rank %d (%s", rank->number, rank->process->host);
    if (rank_device(rank))
        g_string_append_printf(phrase, ", GPU %" PRId64, rank->device);
    return words_keep(g_string_append_c(phrase, ')'));
}

const char *words_ranks(GPtrArray *ranks)
{
    g_ptr_array_sort(ranks, rank_compare);
    unsigned distinct = 0;
    for (unsigned i = 0; i < ranks->len; i++)
        if (distinct == 0 || ranks->pdata[i] != ranks->pdata[distinct - 1])
            ranks->pdata[distinct++] = ranks->pdata[i];
    g_ptr_array_set_size(ranks, (int)distinct);
    struct rank **all = (struct rank **)ranks->pdata;
    GString *phrase = g_string_new(ranks->len == 1 ? "rank" : "ranks");
    for (unsigned first = 0, last, ranges = 0; first < ranks->len; first = last + 1) {
        if (ranges++ == MAX_RANGES) {
            g_string_append_printf(phrase, " and %u more", ranks->len - first);
            break;
        }
        for (last = first; last + 1 < ranks->len && all[last + 1]->number == all[last]->number + 1;)
            last++;
        g_string_append_printf(phrase, "%s %d", first ? "," : "", all[first]->number);
        if (last > first)
            g_string_append_printf(phrase, "-%d", all[last]->number);
    }
    return words_keep(phrase);
}

const char *words_who(GPtrArray *ranks)
{
    const char *several = words_ranks(ranks);
    return ranks->len == 1 ? words_rank(ranks->pdata[0]) : several;
}

const char *words_op(const struct op *op)
{
    GString *phrase = g_string_new("");
    const struct comm *comm = op->member->comm;
    g_string_printf(phrase, "%s %" PRId64, operation_name(op->operation), op->number);
    int peer = op->operation >= OPERATION_SEND ? comm_member_index(comm, op->peer) : -1;
    if (peer >= 0)
        g_string_append_printf(phrase, " %s rank %d",
                               op->operation == OPERATION_SEND ? "to" : "from",
                               ((struct member *)comm->members->pdata[peer])->rank->number);
    g_string_append_printf(phrase, " on communicator %d", comm->number);
    if (op->graph)
        g_string_append_printf(phrase,
                               " (graph %" PRId64 ", replay %" PRId64 ", operation %" PRId64 ")",
                               op->graph, op->replay, op->position);
    return words_keep(phrase);
}

const char *words_arguments(const struct op *op)
{
    GString *phrase = g_string_new("");
    g_string_assign(phrase, operation_name(op->operation));
    if (op->count != NOT_RECORDED)
        g_string_append_printf(phrase, " of %" PRIu64 " %s", (uint64_t)op->count,
                               op->datatype == NOT_RECORDED ? "elements"
                                                            : datatype_name(op->datatype));
    if (operation_reduces(op->operation) && op->reduction != NOT_RECORDED)
        g_string_append_printf(phrase, ", %s", reduction_name(op->reduction));
    if (operation_has_root(op->operation) && op->peer != NOT_RECORDED)
        g_string_append_printf(phrase, ", root %d", op->peer);
    return words_keep(phrase);
}

const char *words_error(const struct error *error)
{
    return words_format("%s, from %s", result_name(error->result), error->where);
}

const char *words_duration(int64_t nanos)
{
    GString *phrase = g_string_new("");
    double seconds = (double)nanos / SECOND;
    if (seconds >= 120)
        g_string_printf(phrase, "%.0f min", seconds / 60);
    else if (seconds >= 1)
        g_string_printf(phrase, "%.1f s", seconds);
    else if (seconds >= 1e-3)
        g_string_printf(phrase, "%.*f ms", seconds < 0.01 ? 1 : 0, seconds * 1e3);
    else
        g_string_printf(phrase, "%.0f us", seconds * 1e6);
    return words_keep(phrase);
}
