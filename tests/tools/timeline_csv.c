#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "tests/tools/timeline.h"

enum {
    MAX_LINE = 4096,
    MAX_SECONDS = 86400, // in a step
};

enum column {
    REPLICA,
    STAGE,
    RANK,
    STEP,
    TYPE,
    START,
    DURATION,
    COLUMN_COUNT,
};

static const char *const column_names[] = {"dp_rank", "stage",    "rank",    "step",
                                           "optype",  "start_ts", "duration"};

static const struct row_type types[] = {
    {.name = "forward-compute"},
    {.name = "backward-compute", .part = PART_BACKWARD},
    {.name = "gc"},
    {.name = "optimizer"},
    {.name = "layernorm-grads-all-reduce", .part = PART_LAYERNORM},
    {"forward-send", OPERATION_SEND, SAME_REPLICA, PART_OTHER, 1},
    {"forward-recv", OPERATION_RECEIVE, SAME_REPLICA, PART_OTHER, -1},
    {"backward-send", OPERATION_SEND, SAME_REPLICA, PART_BACKWARD, -1},
    {"backward-recv", OPERATION_RECEIVE, SAME_REPLICA, PART_OTHER, 1},
    {"params-all-gather", OPERATION_ALL_GATHER, SAME_STAGE, PART_OTHER, 0},
    {"grads-reduce-scatter", OPERATION_REDUCE_SCATTER, SAME_STAGE, PART_OTHER, 0},
    {"embedding-grads-all-reduce", OPERATION_ALL_REDUCE, BOTH_ENDS, PART_EMBEDDING, 0},
    // Clipping needs the norm of all the gradients.
    {"optimizer-clip-main-grad", OPERATION_ALL_REDUCE, EVERYONE, PART_OTHER, 0},
};

static const char *file_name;

void timeline_refuse(unsigned line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *harmless = g_strescape(reason, "\"");
    fprintf(stderr, "timeline-to-trace: %s, line %u: %s\n", file_name, line, harmless);
    exit(2);
}

// No cell of a timeline holds a comma or a space, so quotes mean nothing.
static char **cells_of(char *text)
{
    g_autofree char *lower = g_ascii_strdown(g_strdelimit(text, "\"", ' '), -1);
    char **cells = g_strsplit(lower, ",", -1);
    for (char **cell = cells; *cell; cell++)
        g_strstrip(*cell);
    return cells;
}

static void find_columns(char **cells, unsigned line, unsigned places[COLUMN_COUNT])
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        unsigned *place = &places[column];
        for (*place = 0; cells[*place] && strcmp(cells[*place], column_names[column]) != 0;)
            ++*place;
        if (!cells[*place])
            timeline_refuse(line, "the header has no column %s; columns are separated by commas",
                            column_names[column]);
    }
}

static double number_in(char *const *cells, enum column column, double limit, unsigned line)
{
    char *rest;
    double number = g_ascii_strtod(cells[column], &rest);
    bool whole = column < TYPE;
    if (rest == cells[column] || *rest || !(number >= 0 && number <= limit) ||
        (whole && number != floor(number)))
        timeline_refuse(line, "%s is \"%s\", which is not a %snumber from 0 to %.0f",
                        column_names[column], cells[column], whole ? "whole " : "", limit);
    return number;
}

static struct row row_of(char *const *cells, unsigned line)
{
    struct row row = {.type = types,
                      .replica = (int)number_in(cells, REPLICA, MAX_RANKS - 1, line),
                      .stage = (int)number_in(cells, STAGE, MAX_RANKS - 1, line),
                      .rank = (int)number_in(cells, RANK, MAX_RANKS - 1, line),
                      .step = (int)number_in(cells, STEP, INT_MAX, line),
                      .start = llround(number_in(cells, START, MAX_SECONDS, line) * SECOND),
                      .line = line};
    row.end = row.start + llround(number_in(cells, DURATION, MAX_SECONDS, line) * SECOND);
    while (strcmp(row.type->name, cells[TYPE]) != 0)
        if (++row.type == types + G_N_ELEMENTS(types))
            timeline_refuse(line, "the optype \"%s\" is unknown", cells[TYPE]);
    return row;
}

GArray *timeline_read(const char *path)
{
    file_name = path;
    gzFile file = gzopen(path, "rbe");
    if (!file)
        timeline_refuse(1, "%s", g_strerror(errno));
    GArray *rows = g_array_new(false, false, sizeof(struct row));
    unsigned line = 1, width = 0, places[COLUMN_COUNT];
    for (char text[MAX_LINE]; gzgets(file, text, sizeof text); line++) {
        if (!strchr(text, '\n') && !gzeof(file))
            timeline_refuse(line, "this is not UTF-8 text in lines of under %d bytes", MAX_LINE);
        if (!text[strspn(text, ", \t\r\n")])
            continue;
        g_auto(GStrv) cells = cells_of(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0));
        if (!width) {
            find_columns(cells, line, places);
            width = g_strv_length(cells);
            continue;
        }
        if (g_strv_length(cells) != width)
            timeline_refuse(line, "there are %u cells, and the header has %u", g_strv_length(cells),
                            width);
        char *wanted[COLUMN_COUNT];
        for (int column = 0; column < COLUMN_COUNT; column++)
            wanted[column] = cells[places[column]];
        struct row row = row_of(wanted, line);
        g_array_append_val(rows, row);
    }
    int error;
    gzerror(file, &error);
    if (gzclose(file) != Z_OK || error != Z_OK)
        timeline_refuse(line, "the file is unreadable, or a corrupt or truncated gzip");
    if (rows->len == 0)
        timeline_refuse(line, "there are no rows");
    return rows;
}
