/* The version, error messages and configuration files. */
#include "tests/standin/nccl/library.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#ifndef STANDIN_VERSION
#define STANDIN_VERSION 22809
#endif

static const char *_Atomic last_error = "";

_Atomic enum trouble library_trouble;

void standin_nccl_suffer(enum trouble trouble)
{
    library_trouble = trouble;
}

static int version(void)
{
    const char *text = getenv("STANDIN_NCCL_VERSION");
    return text ? (int)strtol(text, NULL, 10) : STANDIN_VERSION;
}

static void apply_file(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char line[4096];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, version() >= 23003 ? "\r\n" : "\n")] = '\0';
        char *equals = strchr(line, '=');
        if (!equals || (line[0] == '#' && version() >= 22600))
            continue;
        *equals = '\0';
        setenv(line, equals + 1, 0);
    }
    fclose(file);
}

static const char *home_directory(void)
{
    if (version() >= 23003)
        return getenv("HOME");
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : NULL;
}

static void init_once(void)
{
    const char *chosen = version() >= 22300 ? getenv("NCCL_CONF_FILE") : NULL;
    const char *home;
    if (chosen && *chosen) {
        apply_file(chosen);
    } else if ((home = home_directory())) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/.nccl.conf", home);
        apply_file(path);
    }
    apply_file("/etc/nccl.conf");
}

void library_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_once);
}

ncclResult_t library_fail(ncclResult_t error, const char *message)
{
    last_error = message;
    return error;
}

ncclResult_t ncclGetVersion(int *code)
{
    if (!code)
        return ncclInvalidArgument;
    *code = version();
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "unhandled cuda error",
        [ncclSystemError] = "unhandled system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "remote error",
        [ncclInProgress] = "operation in progress",
    };
    return (size_t)result < LENGTH(texts) ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_error;
}
