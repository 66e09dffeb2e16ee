#include "analyzers/read/json_stream.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE (INT64_C(8) << 30)
#define TOO_LARGE "is refused: it is over the limit of 8 GiB, unpacked"

enum {
    CHUNK_SIZE = 256 << 10,
    MAX_VALUE = 16 << 20,
    MAX_NESTING = 32,
    NO_MORE = -1,
};

bool json_stream_refuse(struct json_stream *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    stream->refusal = stream->refusal ?: g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return false;
}

// Keeps the value that is being read. False at the end of the file.
static bool refill(struct json_stream *stream)
{
    GString *window = g_string_erase(stream->window, 0, stream->first);
    stream->passed += stream->first;
    stream->at -= stream->first;
    stream->first = 0;
    size_t kept = window->len;
    if (kept > MAX_VALUE)
        json_stream_refuse(stream, "is refused: one value in it is over the limit of 16 MiB");
    if (stream->passed > MAX_FILE)
        json_stream_refuse(stream, TOO_LARGE);
    if (stream->refusal)
        return false;
    g_string_set_size(window, kept + CHUNK_SIZE);
    int got = gzread(stream->file, window->str + kept, CHUNK_SIZE), error = Z_OK;
    g_string_truncate(window, kept + MAX(got, 0));
    if (got <= 0)
        gzerror(stream->file, &error);
    if (error != Z_OK)
        json_stream_refuse(stream,
                           error == Z_ERRNO ? "cannot be read" : "is a corrupt or truncated gzip");
    return got > 0;
}

static int peek(struct json_stream *stream)
{
    return stream->at < stream->window->len || refill(stream)
               ? (uint8_t)stream->window->str[stream->at]
               : NO_MORE;
}

// Returns the next byte that is not one of `bytes`, or if `until` is set, that is one or is NUL.
static int skip(struct json_stream *stream, const char *bytes, bool until)
{
    do
        stream->at += (until ? strcspn : strspn)(stream->window->str + stream->at, bytes);
    while (stream->at == stream->window->len && refill(stream));
    return peek(stream);
}

static int next_token(struct json_stream *stream)
{
    stream->first = stream->at;
    return skip(stream, " \t\r\n", false);
}

static bool refuse_here(struct json_stream *stream)
{
    if (peek(stream) == NO_MORE)
        return json_stream_refuse(stream, "is cut short, as when it is still being written");
    return json_stream_refuse(stream, "is not valid JSON at byte %" PRId64,
                              stream->passed + (int64_t)stream->at + 1);
}

bool json_stream_expect(struct json_stream *stream, char punctuation)
{
    if (next_token(stream) != punctuation)
        return refuse_here(stream);
    stream->at++;
    return !stream->refusal;
}

bool json_stream_more(struct json_stream *stream, size_t index, char closer)
{
    if (next_token(stream) != closer)
        return index == 0 ? !stream->refusal : json_stream_expect(stream, ',');
    stream->at++;
    return false;
}

// From just after the opening quote.
static bool skip_string(struct json_stream *stream)
{
    for (int byte; (byte = skip(stream, "\"\\", true)) > 0;) {
        stream->at++;
        if (byte == '"')
            return true;
        stream->at += peek(stream) != NO_MORE;
    }
    return refuse_here(stream);
}

static bool skip_nested(struct json_stream *stream)
{
    int depth = 0;
    do {
        int byte = skip(stream, "\"{}[]", true);
        if (byte <= 0)
            return refuse_here(stream);
        stream->at++;
        if (byte == '"' && !skip_string(stream))
            return false;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (depth > MAX_NESTING)
            return json_stream_refuse(stream,
                                      "is refused: it is nested over the limit of 32 levels");
    } while (depth > 0);
    return true;
}

bool json_stream_value(struct json_stream *stream)
{
    int byte = next_token(stream);
    stream->first = stream->at;
    if (byte == '"' || byte == '{' || byte == '[')
        skip_nested(stream);
    else
        skip(stream, ",:]} \t\r\n", true);
    if (stream->at == stream->first)
        refuse_here(stream);
    stream->text = stream->window->str + stream->first;
    stream->size = stream->at - stream->first;
    return !stream->refusal;
}

void json_stream_finish(struct json_stream *stream)
{
    if (next_token(stream) != NO_MORE)
        refuse_here(stream);
}

struct json_stream json_stream_open(const char *path)
{
    struct json_stream stream = {.file = gzopen(path, "rbe"), .window = g_string_new("")};
    struct stat file = {0};
    if (!stream.file || stat(path, &file) != 0)
        json_stream_refuse(&stream, "cannot be read");
    if (refill(&stream) && g_str_has_prefix(stream.window->str, "\xef\xbb\xbf"))
        stream.at += 3;
    if (!stream.refusal && file.st_size > MAX_FILE)
        json_stream_refuse(&stream, TOO_LARGE);
    json_stream_expect(&stream, '{');
    return stream;
}

void json_stream_clear(struct json_stream *stream)
{
    g_clear_pointer(&stream->file, gzclose);
    g_string_free(stream->window, true);
    g_free(stream->refusal);
}
