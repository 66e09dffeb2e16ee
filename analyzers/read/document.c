#include "analyzers/read/document.h"

#include <jansson.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "analyzers/read/pickle.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    START_SIZE = 256,
    CHUNK_SIZE = 256 << 10,
    PICKLE_PROTO = 0x80,
    OBJECT_COST = 4, // in values: Jansson gives each object a hash table
};

static size_t mark_size(const char *bytes, size_t size)
{
    return size >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
}

static enum document_kind kind_of(const char *bytes, size_t size)
{
    if (size >= 2 && (uint8_t)bytes[0] == PICKLE_PROTO && bytes[1] >= 2 && bytes[1] <= 5)
        return DOCUMENT_PICKLE;
    size_t skipped = mark_size(bytes, size);
    g_autofree char *start = g_strndup(bytes + skipped, MIN(size - skipped, START_SIZE));
    if (*g_strchug(start) == '{')
        return DOCUMENT_JSON;
    // The two oldest protocols have no header. They are known only so as to say why they fail.
    return g_regex_match_simple("^(c[\\w.]+\\n[\\w.]+\\n|\\(dp0|}q)", start, G_REGEX_RAW, 0)
               ? DOCUMENT_PICKLE
               : DOCUMENT_OTHER;
}

enum document_kind document_kind(const char *path)
{
    gzFile file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? gzopen(path, "rbe") : NULL;
    if (!file)
        return DOCUMENT_OTHER;
    char start[START_SIZE];
    int size = gzread(file, start, sizeof start);
    gzclose(file);
    return kind_of(start, MAX(size, 0));
}

// The bytes belong to the tree.
static const char *unpack(struct tree *tree, const char *path, size_t *size)
{
    gzFile file = gzopen(path, "rbe");
    GByteArray *bytes = g_byte_array_new();
    for (int got = CHUNK_SIZE; file && got > 0 && bytes->len <= TREE_MAX_BYTES;) {
        unsigned before = bytes->len;
        g_byte_array_set_size(bytes, before + CHUNK_SIZE);
        got = gzread(file, bytes->data + before, CHUNK_SIZE);
        g_byte_array_set_size(bytes, before + MAX(got, 0));
    }
    int error = Z_ERRNO;
    if (file) {
        gzerror(file, &error);
        gzclose(file);
    }
    if (bytes->len > TREE_MAX_BYTES)
        tree_refuse(tree, "is refused: it is over the limit of 256 MiB, unpacked");
    else if (error != Z_OK)
        tree_refuse(tree, error == Z_ERRNO ? "cannot be read" : "is a corrupt or truncated gzip");
    *size = bytes->len;
    char *data = (char *)g_byte_array_free(bytes, false);
    g_ptr_array_add(tree->blocks, data);
    return data;
}

static struct value *copy_text(struct tree *tree, const char *text, size_t size)
{
    return tree_text(tree, memcpy(tree_allocate(tree, size), text, size), size);
}

// Jansson bounds the depth.
// NOLINTNEXTLINE(misc-no-recursion)
static struct value *from_json(struct tree *tree, json_t *json)
{
    if (json_is_string(json))
        return copy_text(tree, json_string_value(json), json_string_length(json));
    if (json_is_integer(json) || json_is_boolean(json))
        return tree_integer(tree, json_integer_value(json) + json_is_true(json));
    double real = json_real_value(json);
    if (json_is_real(json) && real == trunc(real) && fabs(real) < 0x1p63)
        return tree_integer(tree, (int64_t)real);
    struct value *value = tree_value(tree, json_is_object(json)  ? VALUE_MAP
                                           : json_is_array(json) ? VALUE_LIST
                                                                 : VALUE_NONE);
    for (size_t i = 0; i < json_array_size(json) && !tree->refusal; i++)
        tree_append(tree, value, (struct value *[]){from_json(tree, json_array_get(json, i))}, 1);
    for (void *at = json_object_iter(json); at && !tree->refusal;
         at = json_object_iter_next(json, at)) {
        const char *key = json_object_iter_key(at);
        struct value *pair[] = {copy_text(tree, key, strlen(key)),
                                from_json(tree, json_object_iter_value(at))};
        tree_append(tree, value, pair, 2);
    }
    return value;
}

static void read_json(struct tree *tree, const char *text, size_t size)
{
    // Counted from the punctuation, so that nothing is built past the limit.
    size_t values = 0;
    for (size_t i = 0; i < size; i++)
        values += text[i] == '{' ? OBJECT_COST : text[i] == ',' || text[i] == ':' || text[i] == '[';
    if (!tree_count(tree, values))
        return;
    json_error_t error;
    json_t *json = json_loadb(text, size, 0, &error);
    if (json) {
        tree->root = from_json(tree, json);
        json_decref(json);
    } else if (json_error_code(&error) == json_error_stack_overflow) {
        tree_refuse(tree, TREE_TOO_DEEP);
    } else {
        char *reason = g_strdup_printf("is not valid JSON: %s, on line %d", error.text, error.line);
        g_ptr_array_add(tree->blocks, reason);
        tree_refuse(tree, reason);
    }
}

struct tree *document_read(const char *path)
{
    struct tree *tree = tree_new();
    size_t size;
    const char *bytes = unpack(tree, path, &size);
    if (tree->refusal)
        return tree;
    if (kind_of(bytes, size) == DOCUMENT_JSON) {
        read_json(tree, bytes + mark_size(bytes, size), size - mark_size(bytes, size));
        return tree;
    }
    pickle_read(tree, (const uint8_t *)bytes, size);
    // PyTorch hands out a dump as bytes, which people often pickle again to save them.
    if (tree->root && tree->root->kind == VALUE_TEXT)
        pickle_read(tree, (const uint8_t *)tree->root->text, tree->root->size);
    return tree;
}
