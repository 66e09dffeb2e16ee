// Cuts a JSON file of any size, gzipped or not, into the texts of its values, which Jansson can
// then parse one at a time. It checks only the punctuation between them.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

struct json_stream {
    gzFile file;
    GString *window;
    size_t first, at; // in the window: where the last value began, and the next byte
    int64_t passed;   // bytes before the window
    char *refusal;    // the first, worded to follow a file's name; or NULL
    const char *text; // of the last value, until the next call; not terminated
    size_t size;
};

// Returns the stream just inside the file's outermost object, or with a refusal.
struct json_stream json_stream_open(const char *path);
void json_stream_clear(struct json_stream *stream);
// These return false once the stream has a refusal.
G_GNUC_PRINTF(2, 3) bool json_stream_refuse(struct json_stream *stream, const char *format, ...);
bool json_stream_expect(struct json_stream *stream, char punctuation);
bool json_stream_value(struct json_stream *stream);
// Steps to item `index` of an object or array, counting from 0. False after its `closer`.
bool json_stream_more(struct json_stream *stream, size_t index, char closer);
// After the outermost object.
void json_stream_finish(struct json_stream *stream);
