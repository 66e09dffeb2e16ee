#include "analyzers/read/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzers/model/job.h"
#include "analyzers/read/symbol_files.h"

// The C++ ABI's, from libstdc++.
char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

struct library {
    Dwfl *session;
    Dwfl_Module *module; // NULL with no file
    GHashTable *answers; // by offset
};

static GHashTable *libraries; // by build id and path

// Keeps what lies outside all brackets. Of a template's "type name", that is the last word.
static char *shorten(const char *name)
{
    GString *kept = g_string_new("");
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (depth == 0 && g_str_has_suffix(kept->str, "operator")) {
            size_t size = *at == '(' ? 2 : strcspn(at, "(");
            g_string_append_len(kept, at, (ssize_t)strnlen(at, size));
            break;
        }
        if (strchr("<([{", *at) && depth++ == 0 && g_str_has_prefix(at, "{lambda"))
            g_string_append(kept, "lambda");
        else if (strchr(">)]}", *at))
            depth -= depth > 0;
        else if (depth == 0 && g_str_has_prefix(at, " const"))
            at += strlen("const");
        else if (depth == 0 && *at == ' ' && !strchr("[&", at[1]))
            g_string_truncate(kept, 0);
        else if (depth == 0 && !strchr(" &", *at) &&
                 (*at != ':' || (kept->len && !g_str_has_suffix(kept->str, "::"))))
            g_string_append_c(kept, *at);
    }
    return g_string_free(kept, false);
}

static const char *readable(const char *name)
{
    // Without a symbol's version, or the suffix of a compiler's copy of the function.
    g_autofree char *bare = g_strndup(name, strcspn(name, "@."));
    char *demangled = g_str_has_prefix(bare, "_Z") ? __cxa_demangle(bare, NULL, NULL, NULL) : NULL;
    g_autofree char *brief = demangled ? shorten(demangled) : NULL;
    free(demangled);
    return g_intern_string(brief && *brief ? brief : bare);
}

// libdw's own search would follow links in the file, and ask debuginfod servers.
static int find_nothing_else(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum;
    (void)found;
    return -1;
}

static struct library *open_library(const char *build_id, const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_nothing_else,
                                             .section_address = dwfl_offline_section_address};
    struct library *library = g_new0(struct library, 1);
    library->answers = g_hash_table_new(NULL, NULL);
    int file = symbol_files_open(build_id, path);
    if (file >= 0 && (library->session = dwfl_begin(&callbacks))) {
        library->module = dwfl_report_elf(library->session, build_id, path, file, 0, true);
        dwfl_report_end(library->session, NULL, NULL);
    }
    if (file >= 0 && !library->module)
        close(file);
    return library;
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute))
               ?: dwarf_diename(function);
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

// Adds the functions inlined at the address, and moves `place` out to where the last was called.
static void add_inlined(GArray *symbols, Dwfl_Module *module, uint64_t offset, struct symbol *place)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(module, offset, &bias), *lexical = NULL, *scopes = NULL;
    Dwarf_Files *files;
    // The first look-up leaves an inlined function for its definition; the second for its caller.
    int count = unit && dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
                        dwarf_getscopes(unit, offset - bias, &lexical) > 0
                    ? dwarf_getscopes_die(lexical, &scopes)
                    : 0;
    for (int i = 0; i < count; i++) {
        Dwarf_Die *scope = &scopes[i];
        if (dwarf_tag(scope) != DW_TAG_inlined_subroutine || !name_of(scope))
            continue;
        place->function = readable(name_of(scope));
        g_array_append_val(symbols, *place);
        place->file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL);
        place->line = (int)number_of(scope, DW_AT_call_line);
    }
    free(lexical);
    free(scopes);
}

static GArray *look_up(Dwfl_Module *module, uint64_t offset)
{
    GArray *symbols = g_array_new(false, false, sizeof(struct symbol));
    GElf_Off within;
    GElf_Sym entry;
    const char *name =
        module ? dwfl_module_addrinfo(module, offset, &within, &entry, NULL, NULL, NULL) : NULL;
    // In a stripped library, the nearest export may be some other function.
    if (!name || within >= entry.st_size)
        return symbols;
    struct symbol place = {0};
    place.file =
        dwfl_lineinfo(dwfl_module_getsrc(module, offset), NULL, &place.line, NULL, NULL, NULL);
    if (place.file)
        add_inlined(symbols, module, offset, &place);
    place.function = readable(name);
    return g_array_append_val(symbols, place);
}

const GArray *symbols_at(const char *build_id, const char *path, uint64_t offset)
{
    libraries = libraries ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *key = g_strconcat(build_id, " ", path, NULL);
    struct library *library = g_hash_table_lookup(libraries, key);
    if (!library)
        g_hash_table_insert(libraries, g_steal_pointer(&key),
                            library = open_library(build_id, path));
    GArray *symbols = g_hash_table_lookup(library->answers, KEY(offset));
    if (!symbols)
        g_hash_table_insert(library->answers, KEY(offset),
                            symbols = look_up(library->module, offset));
    return symbols;
}
