#include "tracer/policy/version.h"

struct version_range version_parse(const char *text, size_t size)
{
    int parts[3] = {0};
    unsigned part = 0, digits = 0;
    for (const char *at = text; at < text + size; at++) {
        if (*at == '.' && digits > 0 && part < 2) {
            part++;
            digits = 0;
        } else if (*at >= '0' && *at <= '9' && digits < 2) {
            parts[part] = 10 * parts[part] + *at - '0';
            digits++;
        } else {
            return (struct version_range){0};
        }
    }
    if (part == 0 || digits == 0 || parts[0] == 0)
        return (struct version_range){0};
    int first = 10000 * parts[0] + 100 * parts[1] + parts[2];
    return (struct version_range){first, part == 1 ? first + 99 : first};
}
