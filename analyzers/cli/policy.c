#include "analyzers/cli/cli.h"

int command_policy(const struct command *command, char ***arguments)
{
    (void)arguments;
    return cli_fail("%s is not built yet.", command->name);
}
