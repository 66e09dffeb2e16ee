#include "tracer/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/format/frame.h"
#include "tracer/format/free_space.h"
#include "tracer/format/safe_path.h"
#include "tracer/settings.h"

void segments_configure(struct segments *segments, const char *directory, const char *stem)
{
    uint64_t limit = setting_number(SETTING_DISK_MIB);
    *segments =
        (struct segments){.directory = directory,
                          .stem = stem,
                          .limit = (limit ?: 1) << 20,
                          .keep_free = (uint64_t)setting_number(SETTING_KEEP_FREE_MIB) << 20};
}

static const char *name_of(const struct segments *segments, unsigned number, char name[NAME_MAX])
{
    snprintf(name, NAME_MAX, "%s.%06u" SEGMENT_SUFFIX, segments->stem, number);
    return name;
}

static void make_room(struct segments *segments, int folder, size_t size)
{
    while (segments->next - segments->oldest > 1 &&
           (segments->total + size > segments->limit ||
            segments->next - segments->oldest == SEGMENTS_TRACKED)) {
        char name[NAME_MAX];
        unlinkat(folder, name_of(segments, segments->oldest, name), 0);
        segments->total -= segments->size[segments->oldest++ % SEGMENTS_TRACKED];
    }
}

static int open_newest(struct segments *segments, int folder, bool create)
{
    char name[NAME_MAX];
    int flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int file = openat(folder, name_of(segments, segments->next - !create, name),
                      create ? flags | O_CREAT | O_EXCL : flags, 0600);
    struct stat status;
    if (file < 0)
        return -1;
    // Someone who shares the folder may have put another file in its place.
    if (fstat(file, &status) != 0 || (!create && status.st_ino != segments->inode)) {
        close(file);
        errno = ESTALE;
        return -1;
    }
    if (create) {
        segments->inode = status.st_ino;
        segments->size[segments->next++ % SEGMENTS_TRACKED] = 0;
    }
    return file;
}

static int append_in(struct segments *segments, int folder, const uint8_t *bytes, size_t size,
                     bool new_segment)
{
    make_room(segments, folder, size);
    if (free_space_is_below(folder, segments->keep_free + size))
        return ENOSPC;
    int file = open_newest(segments, folder, new_segment);
    if (file < 0)
        return errno;
    uint64_t *newest_size = &segments->size[(segments->next - 1) % SEGMENTS_TRACKED];
    ssize_t written = write(file, bytes, size);
    int error = written < 0 ? errno : (size_t)written < size ? ENOSPC : 0;
    if (error)
        (void)!ftruncate(file, (off_t)*newest_size);
    if (close(file) != 0 && !error)
        error = errno;
    if (!error) {
        *newest_size += size;
        segments->total += size;
    } else if (new_segment) {
        char name[NAME_MAX];
        unlinkat(folder, name_of(segments, --segments->next, name), 0);
    }
    return error;
}

int segments_append(struct segments *segments, const uint8_t *bytes, size_t size, bool new_segment)
{
    int folder = safe_path_open_directory(segments->directory, new_segment);
    if (folder < 0)
        return errno;
    int error = append_in(segments, folder, bytes, size, new_segment);
    close(folder);
    return error;
}
