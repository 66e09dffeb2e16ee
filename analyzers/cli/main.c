#include <locale.h>
#include <string.h>

#include "analyzers/cli/cli.h"

static const struct command commands[] = {
    {"run", "-- COMMAND...", "Run a job under Laggard.", command_run},
    {"report", "[PATH...]", "Say which rank broke or slowed a job, and why.", command_report},
    {"watch", "[DIR]", "Follow a running job, and give the same verdicts.", command_watch},
    {"stacks", "[PATH...]", "Show every thread at the last stall or fatal signal.", command_stacks},
    {"policy", "", "Show what would be set at launch, and why.", command_policy},
    {"dump", "PATH...", "Print every event of a trace as JSON Lines.", command_dump},
    {"collect", "[DIR]", "Salvage what dead processes left in this host's spool.", command_collect},
    {"reference", "settings|causes|records", "Print a reference table.", command_reference},
};

static void print_usage(FILE *out)
{
    fputs("Usage: laggard COMMAND [OPTION...]\n\n", out);
    for (unsigned i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\nFor example:\n"
          "  laggard run -- torchrun --nproc-per-node 8 train.py\n"
          "  laggard report laggard-traces/\n",
          out);
}

int main(int count, char **words)
{
    setlocale(LC_CTYPE, "");
    const char *first = count > 1 ? words[1] : "";
    if (strcmp(first, "--version") == 0) {
        puts(PACKAGE_STRING);
        return 0;
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, first)) {
        print_usage(stdout);
        return 0;
    }
    for (unsigned i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(first, commands[i].name) == 0) {
            g_auto(GStrv) arguments = g_strdupv(words + 1);
            return commands[i].run(&commands[i], &arguments);
        }
    }
    if (count > 1)
        cli_fail("There is no command '%s'.", first);
    print_usage(stderr);
    return EXIT_BAD_INPUT;
}
