#include "tracer/policy/names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/policy/name_table.h"
#include "tracer/policy/scan.h"

enum {
    PREFIX_SIZE = sizeof NCCL_PREFIX - 1,
    FAR = MAX_NAME,
};

static const char *const lists[] = {
    [NAME_NUMBER] = NUMBER_NAMES, [NAME_TEXT] = TEXT_NAMES, [NAME_FOREIGN] = FOREIGN_NAMES};

static bool next_listed(const char **list, char name[MAX_NAME])
{
    size_t size = strcspn(*list, " ");
    *(char *)mempcpy(name, *list, size) = '\0';
    *list += size + (size > 0);
    return size > 0;
}

bool name_is_setting(const char *name)
{
    return strncmp(name, NCCL_PREFIX, PREFIX_SIZE) == 0 && !name[strspn(name, NAME_LETTERS)] &&
           strlen(name) < MAX_NAME;
}

enum name_kind name_kind(const char *name)
{
    char known[MAX_NAME];
    if (!name_is_setting(name))
        return NAME_UNKNOWN;
    for (enum name_kind kind = NAME_NUMBER; kind <= NAME_FOREIGN; kind++) {
        for (const char *list = lists[kind]; next_listed(&list, known);) {
            size_t fixed = strcspn(known, "*");
            if (strncmp(name + PREFIX_SIZE, known, fixed + !known[fixed]) == 0)
                return kind;
        }
    }
    return NAME_UNKNOWN;
}

static unsigned smaller(unsigned left, unsigned right)
{
    return left < right ? left : right;
}

// Letters added, dropped, changed, or swapped with their neighbour.
static unsigned edit_distance(const char *from, const char *to)
{
    size_t height = strlen(from), width = strlen(to);
    unsigned rows[3][MAX_NAME] = {0};
    for (size_t i = 0; i <= height; i++) {
        unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *earlier = rows[(i + 1) % 3];
        for (size_t j = 0; j <= width; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = smaller(smaller(row[j - 1], above[j]) + 1,
                             above[j - 1] + (from[i - 1] != to[j - 1]));
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
                row[j] = smaller(row[j], earlier[j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

// Equal for names whose words start alike, in any order, with DISABLE taken for ENABLE.
static uint64_t hash_stems(const char *name)
{
    enum {
        STEM = 5
    };
    uint64_t sum = 0;
    for (size_t size; *name; name += size + (name[size] == '_')) {
        size = strcspn(name, "_");
        sum += hash_bytes(strncmp(name, "DISABLE", 7) == 0 ? "ENABLE" : name, smaller(size, STEM));
    }
    return sum;
}

// The same words in another form or order rank between one edit and two.
static unsigned distance_between(const char *typed, const char *known)
{
    unsigned allowed = strlen(known) < 8 ? 1 : 2, edits = edit_distance(typed, known);
    unsigned by_words = hash_stems(typed) == hash_stems(known) ? 3 : FAR;
    return smaller(edits <= allowed ? 2 * edits : FAR, by_words);
}

bool name_suggest(const char *name, char suggestion[MAX_NAME])
{
    if (strncasecmp(name, NCCL_PREFIX, PREFIX_SIZE) != 0 || name[strspn(name, NAME_LETTERS)] ||
        name_kind(name) != NAME_UNKNOWN)
        return false;
    while (strncasecmp(name, NCCL_PREFIX, PREFIX_SIZE) == 0)
        name += PREFIX_SIZE;
    char typed[MAX_NAME] = "", known[MAX_NAME];
    for (size_t i = 0; name[i] && i + 1 < sizeof typed; i++)
        typed[i] = (char)toupper((unsigned char)name[i]);
    unsigned nearest = FAR;
    for (enum name_kind kind = NAME_NUMBER; kind <= NAME_TEXT; kind++) {
        for (const char *list = lists[kind]; next_listed(&list, known);) {
            unsigned distance = distance_between(typed, known);
            if (distance < nearest)
                snprintf(suggestion, MAX_NAME, NCCL_PREFIX "%.100s", known);
            nearest = smaller(nearest, distance);
        }
    }
    return nearest < FAR;
}

const char *name_shown_value(const char *name, const char *value)
{
    bool sounds_secret = strstr(name, "_KEY") || strstr(name, "SECRET") || strstr(name, "TOKEN") ||
                         strstr(name, "PASSW") || strstr(name, "PSK");
    return sounds_secret ? WITHHELD : value;
}

const char *name_next_variable(char ***at, char name[MAX_NAME])
{
    while (*at && **at) {
        const char *variable = *(*at)++;
        if (strncasecmp(variable, NCCL_PREFIX, PREFIX_SIZE) != 0)
            continue;
        size_t size = strcspn(variable, "=");
        if (size < MAX_NAME && variable[size]) {
            *(char *)mempcpy(name, variable, size) = '\0';
            return variable + size + 1;
        }
    }
    return NULL;
}
