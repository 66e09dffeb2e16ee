#include "tracer/stacks/objects.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "tracer/sites.h"
#include "tracer/stacks/evidence.h"
#include "tracer/stacks/peek.h"

enum {
    MAX_OBJECTS = 2048,
    MAX_DEFINED = 256,
    MAX_HEADERS = 64,
    NOTE_BYTES = 512,
};

static struct {
    unsigned count;
    unsigned defined_count;
    uintptr_t defined[MAX_DEFINED];
    struct object all[MAX_OBJECTS];
    struct peek peek;
} objects;

void objects_refresh(void)
{
    peek_forget(&objects.peek);
    objects.count = 0;
    struct link_map map;
    for (uintptr_t at = (uintptr_t)_r_debug.r_map;
         objects.count < MAX_OBJECTS && peek_bytes(&objects.peek, at, &map, sizeof map);
         at = (uintptr_t)map.l_next)
        objects.all[objects.count++] =
            (struct object){.base = map.l_addr, .path = (uintptr_t)map.l_name};
}

static bool read_header(const struct object *object, unsigned index, ElfW(Phdr) * header)
{
    return index < object->header_count && index < MAX_HEADERS &&
           peek_bytes(&objects.peek, object->headers + index * sizeof *header, header,
                      sizeof *header);
}

static void examine(struct object *object)
{
    ElfW(Ehdr) file;
    object->examined = true;
    if (object == objects.all) { // the program, which may not start at its base
        object->headers = getauxval(AT_PHDR);
        object->header_count = getauxval(AT_PHNUM);
    } else if (peek_bytes(&objects.peek, object->base, &file, sizeof file) &&
               memcmp(file.e_ident, ELFMAG, SELFMAG) == 0) {
        object->headers = object->base + file.e_phoff;
        object->header_count = file.e_phnum;
    }
    ElfW(Phdr) header;
    for (unsigned i = 0; read_header(object, i, &header); i++) {
        uintptr_t start = object->base + header.p_vaddr;
        if (header.p_type == PT_GNU_EH_FRAME)
            object->unwind_index = start;
        if (header.p_type == PT_LOAD) {
            object->start = object->start ?: start;
            object->end = start + header.p_memsz;
        }
    }
}

const struct object *objects_find(uintptr_t address)
{
    struct object *nearest = NULL;
    for (struct object *object = objects.all; object < objects.all + objects.count; object++)
        if (object->base <= address && (!nearest || object->base > nearest->base))
            nearest = object;
    if (nearest && !nearest->examined)
        examine(nearest);
    return nearest && address >= nearest->start && address < nearest->end ? nearest : NULL;
}

static char *append_build_id(const struct object *object, char *text)
{
    char *end = text;
    ElfW(Phdr) header;
    for (unsigned i = 0; end == text && read_header(object, i, &header); i++) {
        _Alignas(ElfW(Nhdr)) char notes[NOTE_BYTES];
        size_t size = header.p_memsz < sizeof notes ? header.p_memsz : sizeof notes;
        if (header.p_type == PT_NOTE &&
            peek_bytes(&objects.peek, object->base + header.p_vaddr, notes, size))
            end = sites_append_build_id(text, notes, size);
    }
    return end;
}

void objects_define(uintptr_t address)
{
    const struct object *object = objects_find(address);
    if (!object || objects.defined_count == MAX_DEFINED)
        return;
    for (unsigned i = 0; i < objects.defined_count; i++)
        if (objects.defined[i] == object->start)
            return;
    objects.defined[objects.defined_count++] = object->start;

    char description[RECORD_MAX_TEXT] = "";
    char *path = stpcpy(append_build_id(object, description), " ");
    size_t room = description + sizeof description - path;
    peek_string(&objects.peek, object->path, path, room);
    if (!*path)
        (void)!readlink("/proc/thread-self/exe", path, room - 1);
    EVIDENCE(module, description, .base = (int64_t)object->base, .start = (int64_t)object->start,
             .end = (int64_t)object->end);
}

void objects_forget_after_fork(void)
{
    objects.defined_count = 0;
}
