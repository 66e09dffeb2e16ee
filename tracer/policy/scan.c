#include "tracer/policy/scan.h"

#include <string.h>

static const char *past_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

bool scan_keyword(const char **at, const char *keyword)
{
    const char *start = past_blanks(*at);
    size_t size = strlen(keyword);
    if (strspn(start, NAME_LETTERS) != size || strncasecmp(start, keyword, size) != 0)
        return false;
    *at = start + size;
    return true;
}

bool scan_sign(const char **at, const char *sign)
{
    const char *start = past_blanks(*at);
    if (strncmp(start, sign, strlen(sign)) != 0)
        return false;
    *at = start + strlen(sign);
    return true;
}

bool scan_name(const char **at, char name[MAX_NAME])
{
    const char *start = past_blanks(*at);
    size_t size = strspn(start, NAME_LETTERS);
    if (size == 0 || size >= MAX_NAME)
        return false;
    *(char *)mempcpy(name, start, size) = '\0';
    *at = start + size;
    return true;
}

bool scan_value(const char **at, char value[MAX_RULE_LINE])
{
    const char *start = past_blanks(*at);
    bool quoted = *start == '"' || *start == '\'';
    const char *end = quoted ? strchr(start + 1, *start) : start + strcspn(start, BLANKS);
    if (!end || end == start || end - start >= MAX_RULE_LINE)
        return false;
    for (const char *letter = start; letter < end; letter++)
        if (*letter < ' ' || *letter > '~')
            return false;
    *(char *)mempcpy(value, start + quoted, end - start - quoted) = '\0';
    *at = end + quoted;
    return true;
}
