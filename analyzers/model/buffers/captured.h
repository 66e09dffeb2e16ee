// The buffers that live graphs use, and what became of their memory after the capture.
#pragma once

#include "analyzers/model/buffers/hazard.h"

struct captured {
    struct buffer_state *state;
    GHashTable *calls; // the array of struct use of each captured call
};

void captured_init(struct captured *captured, struct buffer_state *state);
void captured_clear(struct captured *captured);
bool captured_has(const struct captured *captured, int64_t call);
void captured_add(struct captured *captured, struct use *use);
void captured_discard(struct captured *captured, int64_t call);
void captured_retire(struct captured *captured, int64_t capture);
void captured_note_free(struct captured *captured, struct range range, const struct deed *deed);
// Returns the registration flags of the replayed operation.
uint8_t captured_replay(struct captured *captured, const struct op *op);
