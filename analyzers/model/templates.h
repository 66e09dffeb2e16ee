// A process's graph captures, each a template that its replays expand into batches.
#pragma once

#include "analyzers/model/batch.h"

struct templates {
    GHashTable *captures; // by id
    GArray *spans;        // of the replay that is being read
};

void templates_init(struct templates *templates);
void templates_clear(struct templates *templates);
void templates_add_call(struct templates *templates, const struct record_call *call,
                        struct member *member, enum operation operation);
void templates_add_launch(struct templates *templates, const struct record_launch *launch);
void templates_add_span(struct templates *templates, const struct record_replay_span *span);
void templates_retire(struct templates *templates, int64_t capture);
// Tells the members of the captures that were never retired.
void templates_mark_live(const struct templates *templates);
// Appends the replay's batches. False if its capture is not in the trace.
bool templates_expand(struct templates *templates, const struct record_replay *replay,
                      GPtrArray *batches);
