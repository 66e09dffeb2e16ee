#include "tracer/policy/nccl_conf.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/policy/version.h"

enum {
    HOME_VARIABLE_SINCE = 23003
};

struct reading {
    int version;
    nccl_conf_visitor *visit;
    void *data;
};

static void split_line(int version, char *text, struct conf_line *line)
{
    size_t size = strcspn(text, "\n");
    line->ends_in_cr = size > 0 && text[size - 1] == '\r';
    bool drops_cr = version == NCCL_VERSION_UNKNOWN || version >= CONF_DROPS_CR_SINCE;
    text[size - (line->ends_in_cr && drops_cr)] = '\0';
    char *value = text;
    line->name = strsep(&value, "=");
    line->value = value;
    line->was_cut = value && strlen(value) > CONF_MAX_VALUE;
    if (line->was_cut)
        value[CONF_MAX_VALUE] = '\0';
}

static void read_file(const struct reading *reading, const char *path)
{
    // Reading a pipe would leave nothing for NCCL.
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return;
    char text[4096];
    for (unsigned number = 1; fgets(text, sizeof text, file);) {
        struct conf_line line = {.path = path, .number = number};
        number += strchr(text, '\n') != NULL;
        if (*text != '#') {
            split_line(reading->version, text, &line);
            reading->visit(&line, reading->data);
        }
    }
    fclose(file);
}

static void read_in_home(const struct reading *reading, const char *home)
{
    char path[PATH_MAX];
    if (home && snprintf(path, sizeof path, "%s/.nccl.conf", home) < PATH_MAX)
        read_file(reading, path);
}

static void read_in_account_home(const struct reading *reading)
{
    struct passwd account, *found = NULL;
    char strings[4096];
    if (reading->version != NCCL_VERSION_UNKNOWN) {
        getpwuid_r(getuid(), &account, strings, sizeof strings, &found);
    } else {
        // Every process comes this way before main, and must not wait for a directory service.
        FILE *accounts = fopen("/etc/passwd", "re");
        while (accounts && fgetpwent_r(accounts, &account, strings, sizeof strings, &found) == 0 &&
               account.pw_uid != getuid())
            continue;
        if (accounts)
            fclose(accounts);
    }
    if (found)
        read_in_home(reading, account.pw_dir);
}

void nccl_conf_each(int version, nccl_conf_visitor *visit, void *data)
{
    struct reading reading = {version, visit, data};
    bool any = version == NCCL_VERSION_UNKNOWN;
    const char *named = getenv("NCCL_CONF_FILE");
    if (named && *named && (any || version >= CONF_FILE_SINCE)) {
        read_file(&reading, named);
    } else {
        if (any || version >= HOME_VARIABLE_SINCE)
            read_in_home(&reading, getenv("HOME"));
        if (version < HOME_VARIABLE_SINCE)
            read_in_account_home(&reading);
    }
    read_file(&reading, "/etc/nccl.conf");
}
