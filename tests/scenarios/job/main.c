/* The command line. */
#include "tests/scenarios/job/job.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct options options = {
    .ranks = 4,
    .steps = 40,
    .compute_us = 4000,
    .fault_rank = 2,
    .fault_step = 10,
    .delay_us = 4000,
    .patience_ms = 3000,
    .pattern = patterns,
};

static const struct {
    const char *name;
    int *value;
} numbers[] = {
    {"ranks", &options.ranks},
    {"steps", &options.steps},
    {"compute-us", &options.compute_us},
    {"fault-rank", &options.fault_rank},
    {"fault-step", &options.fault_step},
    {"delay-us", &options.delay_us},
    {"patience-ms", &options.patience_ms},
};

#define FAULT_NAME(id, name) name,
static const char *const fault_names[] = {FAULTS(FAULT_NAME)};

static _Noreturn void usage(void)
{
    fputs("usage: job [--pattern PATTERN] [--fault FAULT]", stderr);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        fprintf(stderr, " [--%s N]", numbers[i].name);
    fputs("\npatterns:", stderr);
    for (const struct pattern *pattern = patterns; pattern->name; pattern++)
        fprintf(stderr, " %s", pattern->name);
    fputs("\nfaults:", stderr);
    for (size_t i = 0; i < LENGTH(fault_names); i++)
        fprintf(stderr, " %s", fault_names[i]);
    fputs("\n", stderr);
    exit(EXIT_USAGE);
}

static int parse_number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > INT_MAX)
        usage();
    return value;
}

static const struct pattern *parse_pattern(const char *text)
{
    for (const struct pattern *pattern = patterns; pattern->name; pattern++)
        if (strcmp(pattern->name, text) == 0)
            return pattern;
    usage();
}

static enum fault parse_fault(const char *text)
{
    for (size_t i = 0; i < LENGTH(fault_names); i++)
        if (strcmp(fault_names[i], text) == 0)
            return i;
    usage();
}

int main(int argc, char **argv)
{
    struct option known[LENGTH(numbers) + 3] = {
        [LENGTH(numbers)] = {"pattern", required_argument, NULL, 'p'},
        {"fault", required_argument, NULL, 'f'},
    };
    for (size_t i = 0; i < LENGTH(numbers); i++)
        known[i] = (struct option){numbers[i].name, required_argument, NULL, 'n'};

    for (int found, index; (found = getopt_long(argc, argv, "", known, &index)) != -1;) {
        if (found == 'n')
            *numbers[index].value = parse_number(optarg);
        else if (found == 'p')
            options.pattern = parse_pattern(optarg);
        else if (found == 'f')
            options.fault = parse_fault(optarg);
        else
            usage();
    }
    if (optind < argc)
        usage();
    if (options.ranks < 1 || options.ranks > MAX_RANKS)
        quit(EXIT_USAGE, "--ranks must be from 1 to %d", MAX_RANKS);
    bool has_culprit =
        options.fault != NO_FAULT && options.fault != ROTATING && options.fault != CANCEL;
    if (has_culprit && options.fault_rank >= options.ranks)
        quit(EXIT_USAGE, "--fault-rank must be below --ranks");
    if (options.fault == WRONG_ROOT && options.pattern->layout == ONE_THREAD)
        quit(EXIT_USAGE, "wrong-root needs a thread or process per rank");
    return launcher_run();
}
