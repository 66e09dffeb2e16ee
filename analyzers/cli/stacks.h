#pragma once

#include "analyzers/cli/cli.h"

int command_stacks(const struct command *command, char ***arguments);
