#include "analyzers/read/spools.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzers/read/problems.h"

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    munmap(spool->header, spool->size);
    g_free(spool->path);
    g_free(spool->directory);
    g_free(spool);
}

static struct spool *map_spool(const char *path, GPtrArray *problems)
{
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct stat status;
    struct spool_header *header = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_size >= (off_t)sizeof *header)
        header = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
    // With no magic yet, it is still being made, and its process may be about to take the lock.
    uint64_t magic = header == MAP_FAILED ? 0 : header->magic;
    bool abandoned = magic == SPOOL_MAGIC && spool_is_abandoned(file);
    if (abandoned)
        flock(file, LOCK_UN); // or the mapping would keep it
    close(file);
    if (header == MAP_FAILED)
        return NULL;
    struct spool *spool = g_new0(struct spool, 1);
    *spool = (struct spool){g_strdup(path), header, status.st_size, abandoned,
                            g_strndup(header->directory, sizeof header->directory)};
    if (magic == SPOOL_MAGIC)
        return spool;
    if (magic)
        problems_add(problems, "%s is corrupt, or from another version of Laggard.", path);
    spool_free(spool);
    return NULL;
}

GPtrArray *spools_find(GPtrArray *problems)
{
    GPtrArray *spools = g_ptr_array_new_with_free_func((GDestroyNotify)spool_free);
    for (unsigned place = 0; place < SPOOL_PLACES; place++) {
        char folder[PATH_MAX];
        int checked = spool_place(place, folder) ? spool_open_folder(folder, false) : -1;
        if (checked < 0)
            continue;
        close(checked);
        g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            g_autofree char *path = g_build_filename(folder, name, NULL);
            struct spool *spool =
                g_str_has_suffix(name, SPOOL_SUFFIX) ? map_spool(path, problems) : NULL;
            if (spool)
                g_ptr_array_add(spools, spool);
        }
    }
    return spools;
}

bool spool_open_rings(const struct spool *spool, struct ring_reader *readers)
{
    for (unsigned i = SPOOL_RINGS; i-- > 0;) {
        uint64_t offset = spool->header->rings[i].offset;
        uint64_t capacity = spool->header->rings[i].capacity;
        if (offset % 8 || offset > spool->size || capacity > (spool->size - offset) / 8 ||
            capacity < 4 * RING_BLOCK_WORDS || capacity & (capacity - 1))
            return false;
        readers[i].ring = spool_ring(spool->header, i);
        ring_reader_begin(&readers[i]);
        if (readers[i].limit >> 62)
            return false;
    }
    return true;
}
