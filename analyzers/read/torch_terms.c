#include "analyzers/read/torch_terms.h"

#include <string.h>

#include "analyzers/model/job.h"

// The first word found in a title, without its underscores, gives the operation.
static const struct kind {
    const char *word;
    enum operation operation;
    enum common_size size;
} kinds[] = {
    {"sparse", OPERATION_ALL_REDUCE, SIZE_VARIES},
    {"allreduce", OPERATION_ALL_REDUCE, SIZE_OF_INPUT},
    {"barrier", OPERATION_ALL_REDUCE, SIZE_OF_INPUT},
    {"allgather", OPERATION_ALL_GATHER, SIZE_OF_INPUT},
    {"reducescatter", OPERATION_REDUCE_SCATTER, SIZE_OF_OUTPUT},
    {"alltoall", OPERATION_ALL_TO_ALL, SIZE_VARIES},
    {"broadcast", OPERATION_BROADCAST, SIZE_OF_INPUT},
    {"reduce", OPERATION_REDUCE, SIZE_OF_INPUT},
    {"gather", OPERATION_GATHER, SIZE_OF_INPUT},
    {"scatter", OPERATION_SCATTER, SIZE_VARIES},
    {"send", OPERATION_SEND, SIZE_OF_INPUT},
    {"recv", OPERATION_RECEIVE, SIZE_OF_INPUT},
    {"", OPERATION_OTHER, SIZE_VARIES},
};

static const struct {
    int8_t number;
    const char *name, *in_cxx;
} datatypes[] = {
    {0, "Char", "signed char"},
    {1, "Byte", "unsigned char"},
    {1, "Bool", "bool"},
    {2, "Int", "int"},
    {3, "UInt32", "unsigned int"},
    {4, "Long", "long int"},
    {5, "UInt64", "long unsigned int"},
    {6, "Half", "c10::Half"},
    {7, "Float", "float"},
    {8, "Double", "double"},
    {9, "BFloat16", "c10::BFloat16"},
    {10, "Float8_e4m3fn", "c10::Float8_e4m3fn"},
    {11, "Float8_e5m2", "c10::Float8_e5m2"},
};

struct torch_title torch_title(const char *text)
{
    g_autoptr(GString) plain = g_string_new("");
    for (const char *at = text; *at; at++)
        if (*at != '_')
            g_string_append_c(plain, g_ascii_tolower(*at));
    const struct kind *kind = kinds;
    while (!strstr(plain->str, kind->word))
        kind++;
    const char *arrow = strstr(text, "->") ?: strstr(text, "<-");
    guint64 peer = arrow ? g_ascii_strtoull(arrow + 2, NULL, 10) : MAX_RANKS;
    return (struct torch_title){kind->operation, kind->size,
                                peer < MAX_RANKS ? (int32_t)peer : NOT_RECORDED};
}

int8_t torch_datatype(const char *name)
{
    for (unsigned i = 0; i < G_N_ELEMENTS(datatypes); i++)
        if (strcmp(name, datatypes[i].name) == 0 || strcmp(name, datatypes[i].in_cxx) == 0)
            return datatypes[i].number;
    return NOT_RECORDED;
}

void torch_ranks(const char *text, GArray *members)
{
    for (char *at = (char *)text; members->len < MAX_RANKS && (at = strpbrk(at, "0123456789"));)
        g_array_append_vals(members, (int64_t[]){g_ascii_strtoll(at, &at, 10)}, 1);
}

int torch_place(const GArray *members, int64_t rank)
{
    for (unsigned i = 0; i < members->len; i++)
        if (g_array_index(members, int64_t, i) == rank)
            return i;
    return -1;
}
