// Plain data, as a pickle or a JSON text holds it. A value that is used twice is stored once.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    TREE_MAX_BYTES = 256 << 20, // of the file, once unpacked
    TREE_MAX_VALUES = 8 << 20,
    TREE_MAX_DEPTH = 32,
    TREE_MAX_WEIGHT = 1 << 30, // bytes, if every shared value were written out again
};

#define TREE_TOO_DEEP "is refused: it is nested over the limit of 32 levels"

enum value_kind {
    VALUE_NONE, // also a fraction, which no reader needs
    VALUE_INTEGER,
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_MAP, // its items are keys and values in turn
};

struct value {
    uint8_t kind;
    uint8_t depth;
    bool sealed; // it is in use, so it can take no more items, and never contains itself
    uint32_t size;
    uint32_t capacity;
    uint32_t weight;
    uint64_t hash; // of the whole contents
    union {
        int64_t integer;
        const char *text; // not terminated
        struct value **items;
    };
};

struct tree {
    const struct value *root;
    const char *refusal; // the first, worded to follow a file's name; or NULL
    GPtrArray *blocks;
    char *room;
    size_t room_size;
    size_t values;
};

struct tree *tree_new(void);
void tree_free(struct tree *tree);
// These return false once the tree has a refusal.
bool tree_refuse(struct tree *tree, const char *reason);
bool tree_count(struct tree *tree, size_t values);
bool tree_append(struct tree *tree, struct value *container, struct value **items, size_t count);
// Memory that lasts as long as the tree.
void *tree_allocate(struct tree *tree, size_t size);
struct value *tree_value(struct tree *tree, enum value_kind kind);
struct value *tree_integer(struct tree *tree, int64_t integer);
// `text` must outlive the tree.
struct value *tree_text(struct tree *tree, const char *text, size_t size);

// Readers take NULL, or a value of the wrong kind, as absent.
const struct value *value_get(const struct value *map, const char *key);
const struct value *value_item(const struct value *list, size_t index);
size_t value_length(const struct value *list);
// A number may be written as text.
int64_t value_integer(const struct value *value, int64_t otherwise);
bool value_is(const struct value *value, const char *text);
// Valid UTF-8 of at most `limit` bytes of the text; empty if it is absent.
char *value_dup_text(const struct value *value, size_t limit);
