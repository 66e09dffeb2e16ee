#include "tracer/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define ROW(name, fallback, choices, help) {"LAGGARD_" #name, fallback, choices, help},

const struct setting_row setting_rows[SETTING_COUNT] = {SETTING_TABLE(ROW)};

enum {
    INVALID = -1,
    LARGEST_NUMBER = 1 << 30,
};

const char *setting_text(enum setting setting)
{
    const char *value = getenv(setting_rows[setting].variable);
    return value && *value ? value : setting_rows[setting].fallback;
}

static long find_choice(const char *choices, const char *word, size_t size)
{
    for (long index = 0; *choices; index++) {
        size_t choice_size = strcspn(choices, "|");
        if (choice_size == size && strncasecmp(choices, word, size) == 0)
            return index;
        choices += choice_size + (choices[choice_size] == '|');
    }
    return INVALID;
}

static long parse(const struct setting_row *row, const char *text)
{
    text += strspn(text, BLANKS);
    size_t size = strcspn(text, BLANKS);
    if (text[size + strspn(text + size, BLANKS)])
        return INVALID;
    if (!row->choices) {
        char *end;
        long number = strtol(text, &end, 10);
        bool valid = size && end == text + size && number >= 0 && number <= LARGEST_NUMBER;
        return valid ? number : INVALID;
    }
    if (strcmp(row->choices, "0|1") != 0)
        return find_choice(row->choices, text, size);
    long index = find_choice("0|1|false|true|no|yes|off|on", text, size);
    return index == INVALID ? INVALID : index % 2;
}

long setting_number(enum setting setting)
{
    const struct setting_row *row = &setting_rows[setting];
    long number = parse(row, setting_text(setting));
    return number == INVALID ? parse(row, row->fallback) : number;
}

bool setting_is_valid(enum setting setting)
{
    const struct setting_row *row = &setting_rows[setting];
    bool is_path = !row->choices && !isdigit((unsigned char)*row->fallback);
    return is_path || parse(row, setting_text(setting)) != INVALID;
}
