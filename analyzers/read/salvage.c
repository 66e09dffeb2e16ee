#include "analyzers/read/salvage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyzers/read/inputs.h"
#include "analyzers/read/problems.h"
#include "tracer/format/free_space.h"
#include "tracer/format/safe_path.h"
#include "tracer/settings.h"

static void append_frame(GByteArray *segment, struct frame_encoder *encoder,
                         const struct source_reader *reader, uint64_t sequence)
{
    g_autofree uint8_t *frame = g_malloc(FRAME_MAX_SIZE);
    encoder->header.process = reader->source->process;
    encoder->header.sequence = sequence;
    encoder->header.complete_until = reader->ended ? reader->coverage.alive_until : 0;
    g_byte_array_append(segment, frame, frame_encoder_finish(encoder, frame));
}

// Empty if the segments on disk already hold everything.
static GByteArray *encode_tail(const struct source *source)
{
    GByteArray *segment = g_byte_array_new();
    struct frame_encoder *encoder = frame_encoder_new();
    struct source_reader *reader = source_open(source, false);
    uint64_t frames = 0;
    for (const struct record *record; encoder && (record = source_next(reader));) {
        if (!reader->rings)
            continue;
        frame_encoder_add(encoder, record);
        if (frame_encoder_is_full(encoder) || reader->ended)
            append_frame(segment, encoder, reader, reader->next_sequence + frames++);
    }
    source_close(reader);
    if (encoder)
        frame_encoder_free(encoder);
    return segment;
}

// Returns 0 or an errno.
static int write_segment(int folder, const struct spool *spool, const GByteArray *segment)
{
    uint64_t keep_free = (uint64_t)setting_number(SETTING_KEEP_FREE_MIB) << 20;
    if (free_space_is_below(folder, keep_free + segment->len))
        return ENOSPC;
    g_autofree char *stem = g_strndup(spool->header->stem, sizeof spool->header->stem);
    g_autofree char *name =
        g_strconcat(g_strdelimit(stem, "/", '_'), ".salvaged" SEGMENT_SUFFIX, NULL);
    g_autofree char *draft = g_strdup_printf("%s.%d", name, getpid());
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    errno = ENOSPC; // the reason for a short write
    bool written = write(file, segment->data, segment->len) == (ssize_t)segment->len;
    // Renaming lets every rank's launcher salvage at once: they all write the same thing.
    if (close(file) == 0 && written && renameat(folder, draft, folder, name) == 0)
        return 0;
    int error = errno;
    unlinkat(folder, draft, 0);
    return error;
}

static unsigned salvage_into(const char *directory, int folder, GPtrArray *problems)
{
    g_autoptr(GPtrArray) damage = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources = inputs_find_traces(directory, damage);
    unsigned salvaged = 0;
    for (unsigned i = 0; i < sources->len; i++) {
        const struct source *source = sources->pdata[i];
        const struct spool *spool = source->spool;
        if (!spool || !spool->abandoned || strcmp(spool->directory, directory) != 0)
            continue;
        g_autoptr(GByteArray) segment = encode_tail(source);
        int error = segment->len ? write_segment(folder, spool, segment) : 0;
        if (error)
            problems_add(problems, "Cannot salvage into %s: %s.", directory, g_strerror(error));
        else
            salvaged += unlink(spool->path) == 0;
    }
    return salvaged;
}

unsigned salvage_spools(const char *directory, GPtrArray *problems)
{
    g_autofree char *wanted = g_canonicalize_filename(directory, NULL);
    g_autoptr(GPtrArray) spools = spools_find(problems);
    g_autoptr(GHashTable) visited = g_hash_table_new(g_str_hash, g_str_equal);
    unsigned salvaged = 0;
    for (unsigned i = 0; i < spools->len; i++) {
        const struct spool *spool = spools->pdata[i];
        if (!spool->abandoned || !g_hash_table_add(visited, spool->directory))
            continue;
        g_autofree char *own = g_canonicalize_filename(spool->directory, NULL);
        bool is_wanted = strcmp(own, wanted) == 0;
        int folder = safe_path_open_directory(spool->directory, is_wanted);
        if (folder >= 0) {
            salvaged += salvage_into(spool->directory, folder, problems);
            close(folder);
        } else if (is_wanted) {
            problems_add(problems, "Cannot salvage into %s: %s.", directory, g_strerror(errno));
        }
    }
    return salvaged;
}
