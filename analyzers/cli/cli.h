// What the subcommands share.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

enum exit_code {
    EXIT_NO_FINDING = 0,
    EXIT_FINDINGS = 1,
    EXIT_BAD_INPUT = 2,
    EXIT_TOO_THIN = 3,
};

struct command {
    const char *name;
    const char *operands;
    const char *summary;
    // `arguments` starts with the subcommand's name, and is the command's to change.
    int (*run)(const struct command *command, char ***arguments);
};

// Leaves the name and the operands in `arguments`. `help` follows the options in --help.
bool cli_parse(const struct command *command, char ***arguments, const GOptionEntry *options,
               const char *help);
// Prints the message, and returns EXIT_BAD_INPUT.
G_GNUC_PRINTF(1, 2) int cli_fail(const char *format, ...);
void cli_print_problems(GPtrArray *problems);
// Closes the stream, and returns `code` unless it could not be written.
int cli_finish_output(FILE *out, const char *name, int code);

int command_run(const struct command *command, char ***arguments);
int command_report(const struct command *command, char ***arguments);
int command_watch(const struct command *command, char ***arguments);
int command_stacks(const struct command *command, char ***arguments);
int command_policy(const struct command *command, char ***arguments);
int command_dump(const struct command *command, char ***arguments);
int command_collect(const struct command *command, char ***arguments);
int command_reference(const struct command *command, char ***arguments);
