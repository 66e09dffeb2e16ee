#include "analyzers/read/symbol_files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzers/model/job.h"

#include "tracer/settings.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

enum worth {
    WRONG_FILE,
    HAS_EXPORTS,
    HAS_NAMES,
    HAS_LINES,
};

static void add_folder(GPtrArray *paths, const char *folder, const char *build_id, const char *path)
{
    g_ptr_array_add(paths,
                    g_strdup_printf("%s/.build-id/%.2s/%s.debug", folder, build_id, build_id + 2));
    const char *names[] = {basename(path), path};
    for (unsigned i = 0; i < G_N_ELEMENTS(names); i++) {
        g_ptr_array_add(paths, g_strdup_printf("%s/%s.debug", folder, names[i]));
        g_ptr_array_add(paths, g_strdup_printf("%s/%s", folder, names[i]));
    }
}

static GPtrArray *list_candidates(const char *build_id, const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) folders = g_strsplit(setting_text(SETTING_SYMBOLS), ":", 0);
    for (char **folder = folders; *folder; folder++)
        if (**folder)
            add_folder(paths, *folder, build_id, path);
    g_ptr_array_add(paths, g_strdup(path));
    g_ptr_array_add(paths, g_strconcat(path, ".debug", NULL));
    add_folder(paths, SYSTEM_FOLDER, build_id, path);
    return paths;
}

// Files in /proc pass for regular ones, but have no size.
static bool may_be_elf(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf64_Ehdr);
}

// Merely opening a device can act on it, and a FIFO would block, so look both before and after.
static int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !may_be_elf(&status))
        return -1;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || (fstat(file, &status) == 0 && may_be_elf(&status)))
        return file;
    close(file);
    return -1;
}

static bool has_build_id(Elf *elf, const char *build_id)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    g_autoptr(GString) hex = g_string_new("");
    for (ssize_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", ((const uint8_t *)bytes)[i]);
    return strcmp(hex->str, build_id) == 0;
}

static enum worth worth_of_sections(Elf *elf)
{
    enum worth worth = HAS_EXPORTS;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &header);) {
        if (g_strcmp0(elf_strptr(elf, names, header.sh_name), ".debug_line") == 0)
            return HAS_LINES;
        if (header.sh_type == SHT_SYMTAB)
            worth = HAS_NAMES;
    }
    return worth;
}

static enum worth worth_of(int file, const char *build_id)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    enum worth worth = elf && has_build_id(elf, build_id) ? worth_of_sections(elf) : WRONG_FILE;
    elf_end(elf);
    return worth;
}

int symbol_files_open(const char *build_id, const char *recorded_path)
{
    if (strlen(build_id) < 4 || build_id[strspn(build_id, "0123456789abcdef")])
        return -1;
    g_autoptr(GPtrArray) paths = list_candidates(build_id, recorded_path);
    enum worth best = WRONG_FILE;
    int chosen = -1;
    EACH (char, path, paths) {
        int file = best < HAS_LINES ? open_regular(path) : -1, spare = file;
        enum worth worth = file < 0 ? WRONG_FILE : worth_of(file, build_id);
        if (worth > best) {
            best = worth;
            spare = chosen;
            chosen = file;
        }
        if (spare >= 0)
            close(spare);
    }
    return chosen;
}
