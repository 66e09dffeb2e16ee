#include "analyzers/read/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzers/read/problems.h"

enum {
    SEARCH_CHUNK = 64 << 10,
    MAX_DAMAGED_PLACES = 1000,
    PLACES_LISTED = 5,
};

enum outcome {
    FRAME_GOOD,
    FRAME_DAMAGED,
    FRAME_CUT_SHORT,
    FRAME_TOO_NEW,
};

static bool decompress(struct segment_reader *reader, int file)
{
    static GPrivate contexts = G_PRIVATE_INIT((GDestroyNotify)(void (*)(void))ZSTD_freeDCtx);
    if (!g_private_get(&contexts))
        g_private_set(&contexts, ZSTD_createDCtx());
    size_t size = reader->header.payload_size;
    g_autofree uint8_t *payload = g_malloc(size);
    if (pread(file, payload, size, reader->offset + FRAME_HEADER_SIZE) != (ssize_t)size)
        return false;
    unsigned long long raw_size = ZSTD_getFrameContentSize(payload, size);
    if (raw_size == 0 || raw_size > FRAME_MAX_RAW)
        return false;
    reader->raw = g_malloc(raw_size);
    reader->raw_size = raw_size;
    return ZSTD_decompressDCtx(g_private_get(&contexts), reader->raw, raw_size, payload, size) ==
           raw_size;
}

static enum outcome read_frame(struct segment_reader *reader, int file, off_t file_size,
                               unsigned wanted_flags)
{
    segment_reader_clear(reader);
    uint8_t bytes[FRAME_HEADER_SIZE];
    ssize_t size = pread(file, bytes, sizeof bytes, reader->offset);
    if (size < FRAME_HEADER_SIZE)
        return size > 0 && memcmp(bytes, FRAME_MAGIC, MIN(size, FRAME_MAGIC_SIZE)) == 0
                   ? FRAME_CUT_SHORT
                   : FRAME_DAMAGED;
    struct frame_header *header = &reader->header;
    if (!frame_header_read(header, bytes) || header->payload_size > FRAME_MAX_SIZE ||
        (uint64_t)(header->complete_until | header->first_time) >> 62)
        return FRAME_DAMAGED;
    if (header->version > FORMAT_VERSION)
        return FRAME_TOO_NEW;
    if (reader->offset + FRAME_HEADER_SIZE + header->payload_size > file_size)
        return FRAME_CUT_SHORT;
    bool wanted = (header->flags & wanted_flags) == wanted_flags;
    return !wanted || decompress(reader, file) ? FRAME_GOOD : FRAME_DAMAGED;
}

static off_t find_magic(int file, off_t from, off_t file_size)
{
    g_autofree char *chunk = g_malloc(SEARCH_CHUNK);
    for (; from < file_size; from += SEARCH_CHUNK - FRAME_MAGIC_SIZE) {
        // What has been appended since would make a frame that was only unfinished look damaged.
        ssize_t size = pread(file, chunk, MIN(SEARCH_CHUNK, file_size - from), from);
        const char *found = size > 0 ? memmem(chunk, size, FRAME_MAGIC, FRAME_MAGIC_SIZE) : NULL;
        if (found)
            return from + (found - chunk);
    }
    return file_size;
}

static bool next_good_frame(struct segment_reader *reader, int file, off_t file_size,
                            unsigned wanted_flags)
{
    while (reader->offset < file_size && reader->damaged_places < MAX_DAMAGED_PLACES) {
        intmax_t at = reader->offset;
        enum outcome outcome = read_frame(reader, file, file_size, wanted_flags);
        if (outcome == FRAME_GOOD) {
            reader->offset += FRAME_HEADER_SIZE + reader->header.payload_size;
            return true;
        }
        if (outcome == FRAME_TOO_NEW) {
            problems_add(reader->problems, "%s is in format %u; this Laggard reads up to %d.",
                         reader->path, reader->header.version, FORMAT_VERSION);
            return false;
        }
        off_t next = find_magic(file, at + 1, file_size);
        if (reader->growing && next == file_size)
            return false;
        reader->offset = next;
        if (++reader->damaged_places == MAX_DAMAGED_PLACES)
            problems_add(
                reader->problems,
                "%s is damaged in over the limit of %d places, and is not read past byte %jd.",
                reader->path, MAX_DAMAGED_PLACES, at);
        else if (reader->damaged_places > PLACES_LISTED)
            continue;
        else if (outcome == FRAME_CUT_SHORT && reader->offset == file_size)
            problems_add(reader->problems, "%s is truncated after byte %jd.", reader->path, at);
        else if (at == 0 && reader->offset == file_size)
            problems_add(reader->problems, "%s is corrupt, or not a Laggard trace or a dump.",
                         reader->path);
        else
            problems_add(reader->problems, "%s is corrupt from byte %jd to %jd; the rest is used.",
                         reader->path, at, (intmax_t)reader->offset);
    }
    return false;
}

static bool is_gzip(int file)
{
    uint8_t start[2];
    return pread(file, start, 2, 0) == 2 && start[0] == 0x1f && start[1] == 0x8b;
}

bool segment_next_frame(struct segment_reader *reader, unsigned wanted_flags)
{
    int file = open(reader->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    // Rotation has deleted it. The gap in the frames' numbers tells of any loss.
    if (file < 0 && errno == ENOENT)
        return false;
    struct stat status;
    bool found = false;
    if (file < 0 || fstat(file, &status) != 0)
        problems_add(reader->problems, "Cannot read %s: %s.", reader->path, g_strerror(errno));
    else if (!S_ISREG(status.st_mode))
        problems_add(reader->problems, "%s is not a regular file.", reader->path);
    else if (status.st_size == 0)
        problems_add(reader->problems, "%s is empty.", reader->path);
    else if (reader->offset == 0 && is_gzip(file))
        problems_add(reader->problems, "%s is gzipped: unpack it first.", reader->path);
    else
        found = next_good_frame(reader, file, status.st_size, wanted_flags);
    if (file >= 0)
        close(file);
    return found;
}

void segment_reader_clear(struct segment_reader *reader)
{
    g_clear_pointer(&reader->raw, g_free);
}
