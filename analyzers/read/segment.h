// Walks the frames of a segment file, past any damage. It holds no descriptor between calls, so
// that thousands can be read side by side.
#pragma once

#include <glib.h>

#include "tracer/format/frame.h"

struct segment_reader {
    const char *path;
    GPtrArray *problems;
    off_t offset;
    unsigned damaged_places;
    bool growing; // so an unreadable end is a frame being written, and is tried again next time
    struct frame_header header;
    uint8_t *raw; // NULL if the payload was not wanted
    size_t raw_size;
};

// Reads the next good frame. Its payload is decompressed if it has all of `wanted_flags`.
bool segment_next_frame(struct segment_reader *reader, unsigned wanted_flags);
void segment_reader_clear(struct segment_reader *reader);
