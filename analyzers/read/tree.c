#include "analyzers/read/tree.h"

#include <string.h>

#include "tracer/format/hash.h"

enum {
    BLOCK_SIZE = 64 << 10,
    BARE_WEIGHT = 8,
    LONGEST_NUMBER = 20,
};

struct tree *tree_new(void)
{
    struct tree *tree = g_new0(struct tree, 1);
    tree->blocks = g_ptr_array_new_with_free_func(g_free);
    return tree;
}

void tree_free(struct tree *tree)
{
    g_ptr_array_unref(tree->blocks);
    g_free(tree);
}

bool tree_refuse(struct tree *tree, const char *reason)
{
    tree->refusal = tree->refusal ?: reason;
    return false;
}

bool tree_count(struct tree *tree, size_t values)
{
    tree->values += values;
    if (tree->values > TREE_MAX_VALUES)
        tree_refuse(tree, "is refused: it is over the limit of 8,388,608 values");
    return !tree->refusal;
}

void *tree_allocate(struct tree *tree, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size >= tree->room_size) {
        tree->room_size = MAX(size, BLOCK_SIZE);
        g_ptr_array_add(tree->blocks, tree->room = g_malloc(tree->room_size));
    }
    tree->room += size;
    tree->room_size -= size;
    return tree->room - size;
}

struct value *tree_value(struct tree *tree, enum value_kind kind)
{
    struct value *value = tree_allocate(tree, sizeof *value);
    *value = (struct value){.kind = kind, .weight = BARE_WEIGHT, .hash = kind};
    return value;
}

struct value *tree_integer(struct tree *tree, int64_t integer)
{
    struct value *value = tree_value(tree, VALUE_INTEGER);
    value->integer = integer;
    value->hash = hash_mix(value->hash, integer);
    return value;
}

struct value *tree_text(struct tree *tree, const char *text, size_t size)
{
    struct value *value = tree_value(tree, VALUE_TEXT);
    value->text = text;
    value->size = size;
    value->weight += size;
    value->hash = hash_bytes(text, size);
    return value;
}

static void reserve(struct tree *tree, struct value *container, size_t more)
{
    if (container->size + more <= container->capacity)
        return;
    container->capacity = 2 * container->size + more;
    struct value **items = tree_allocate(tree, container->capacity * sizeof(struct value *));
    if (container->size)
        memcpy(items, container->items, container->size * sizeof(struct value *));
    container->items = items;
}

bool tree_append(struct tree *tree, struct value *container, struct value **items, size_t count)
{
    if (container->sealed)
        return tree_refuse(tree, "is refused: it holds a value that contains itself");
    reserve(tree, container, count);
    for (struct value **item = items; item < items + count; item++) {
        if ((*item)->depth >= TREE_MAX_DEPTH)
            return tree_refuse(tree, TREE_TOO_DEEP);
        if ((*item)->weight > TREE_MAX_WEIGHT - container->weight)
            return tree_refuse(tree,
                               "is refused: its repeated values come to over the limit of 1 GiB");
        (*item)->sealed = true;
        container->depth = MAX(container->depth, (*item)->depth + 1);
        container->weight += (*item)->weight;
        container->hash = hash_mix(container->hash, (*item)->hash);
        container->items[container->size++] = *item;
    }
    return true;
}

static bool has_text(const struct value *value, const char *text, size_t size)
{
    return value && value->kind == VALUE_TEXT && value->size == size &&
           memcmp(value->text, text, size) == 0;
}

bool value_is(const struct value *value, const char *text)
{
    return has_text(value, text, strlen(text));
}

const struct value *value_get(const struct value *map, const char *key)
{
    size_t size = strlen(key);
    for (size_t i = 0; map && map->kind == VALUE_MAP && i + 1 < map->size; i += 2)
        if (has_text(map->items[i], key, size))
            return map->items[i + 1];
    return NULL;
}

size_t value_length(const struct value *list)
{
    return list && list->kind == VALUE_LIST ? list->size : 0;
}

const struct value *value_item(const struct value *list, size_t index)
{
    return index < value_length(list) ? list->items[index] : NULL;
}

int64_t value_integer(const struct value *value, int64_t otherwise)
{
    if (!value || value->kind != VALUE_TEXT)
        return value && value->kind == VALUE_INTEGER ? value->integer : otherwise;
    g_autofree char *text = value_dup_text(value, LONGEST_NUMBER + 1);
    gint64 number;
    return g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &number, NULL) ? number
                                                                                   : otherwise;
}

char *value_dup_text(const struct value *value, size_t limit)
{
    if (!value || value->kind != VALUE_TEXT || !value->size)
        return g_strdup("");
    return g_utf8_make_valid(value->text, MIN(value->size, limit));
}
