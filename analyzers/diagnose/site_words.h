// Phrases for places in the job's code. Each lasts until words_release.
#pragma once

#include "analyzers/model/job.h"

// "train+0x11a9 < train+0x1380". `site` is 0 where only the caller is known.
const char *words_place(const struct process *process, int64_t caller, int64_t site, bool inferred);
const char *words_site(const struct op *op);
