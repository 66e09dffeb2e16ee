// The versions and settings that a process ran with.
#pragma once

#include "analyzers/model/job.h"

void configuration_define(struct process *process, const struct record *record);
void configuration_free(struct configuration *configuration);
