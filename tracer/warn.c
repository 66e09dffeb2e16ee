#include "tracer/warn.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void warn_now(const char *format, ...)
{
    char line[512] = "laggard: ";
    size_t size = sizeof "laggard: " - 1;
    size_t room = sizeof line - size - 1;
    va_list arguments;
    va_start(arguments, format);
    size_t wanted = vsnprintf(line + size, room, format, arguments);
    va_end(arguments);
    size += wanted < room ? wanted : room - 1;
    line[size++] = '\n';
    // A full pipe would block the caller, and a broken one would raise SIGPIPE.
    struct pollfd error_stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&error_stream, 1, 0) == 1 && error_stream.revents == POLLOUT)
        (void)!write(STDERR_FILENO, line, size);
}
