// Phrases that findings share. Each lasts until words_release.
#pragma once

#include "analyzers/diagnose/site_words.h"
#include "analyzers/model/job.h"

// Takes the string over, and returns its text.
const char *words_keep(GString *phrase);
G_GNUC_PRINTF(1, 2) const char *words_format(const char *format, ...);
// "rank 5 (node2, GPU 1)"
const char *words_rank(const struct rank *rank);
// "rank 5" or "ranks 0-3, 7". Sorts the array of struct rank, and drops repeats.
const char *words_ranks(GPtrArray *ranks);
// As words_rank for one, and words_ranks for several.
const char *words_who(GPtrArray *ranks);
// "all-reduce 11 on communicator 1", with its graph and replay if it has them.
const char *words_op(const struct op *op);
// "all-reduce of 256 float32, sum"
const char *words_arguments(const struct op *op);
// "ncclRemoteError, from ncclCommGetAsyncError"
const char *words_error(const struct error *error);
const char *words_duration(int64_t nanos);
void words_release(void);
