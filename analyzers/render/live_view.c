#include "analyzers/render/live_view.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analyzers/render/terminal.h"

#define CURSOR_HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

enum {
    RECENT_SHOWN = 5
};

static const struct winsize usual_size = {.ws_row = 24, .ws_col = 80};

struct live_view live_view_open(FILE *out, bool as_json)
{
    bool redraws = !as_json && isatty(fileno(out)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    // A screen is then written at once, and does not flicker.
    setvbuf(out, NULL, _IOFBF, 0);
    return (struct live_view){out, as_json, redraws, G_QUEUE_INIT};
}

static char *time_of_day(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    return g_date_time_format(now, "%T");
}

void live_view_tell(void *view_, json_t *event, const char *text)
{
    struct live_view *view = view_;
    g_autofree char *time = time_of_day();
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (view->as_json) {
        json_dumpf(event, view->out, JSON_COMPACT | JSON_REAL_PRECISION(4) | JSON_ENSURE_ASCII);
        fputc('\n', view->out);
    } else if (view->redraws) {
        g_queue_push_tail(&view->recent, g_strconcat(time, " ", lines[0], NULL));
        if (view->recent.length > RECENT_SHOWN)
            g_free(g_queue_pop_head(&view->recent));
    } else {
        terminal_line(view->out, "%s %s", time, lines[0]);
        for (char **line = lines + 1; *line && line[1]; line++)
            terminal_line(view->out, "%s", *line);
    }
    fflush(view->out);
}

// Breaks the line at the screen's edge. Returns how many of `rows` are left.
static int draw_line(FILE *out, const char *line, int columns, int rows)
{
    g_autofree char *valid = g_utf8_make_valid(line, -1);
    for (const char *at = valid; rows > 0;) {
        const char *start = at;
        for (int width = 1; *at && (width < columns - 1 || at == start); at = g_utf8_next_char(at))
            width += 1 + g_unichar_iswide(g_utf8_get_char(at));
        fputs(ERASE_LINE, out);
        terminal_line(out, "%.*s", (int)(at - start), start);
        rows--;
        if (!*at)
            break;
    }
    return rows;
}

void live_view_draw(const struct live_view *view, const char *status, const char *report)
{
    struct winsize size;
    if (!view->redraws)
        return;
    if (ioctl(fileno(view->out), TIOCGWINSZ, &size) != 0 || !size.ws_row || !size.ws_col)
        size = usual_size;
    g_autofree char *time = time_of_day();
    g_autofree char *page = g_strdup_printf("%s %s\n\n%s", time, status, report);
    g_auto(GStrv) lines = g_strsplit(page, "\n", -1);
    // The last row stays empty, or the screen would scroll.
    int for_events = MIN(2 * (int)view->recent.length, size.ws_row / 4);
    int rows = size.ws_row - 1 - for_events;
    fputs(CURSOR_HOME, view->out);
    for (char **line = lines; *line; line++)
        rows = draw_line(view->out, *line, size.ws_col, rows);
    rows += for_events;
    for (const GList *event = view->recent.tail; event; event = event->prev)
        rows = draw_line(view->out, event->data, size.ws_col, rows);
    fputs(ERASE_BELOW, view->out);
    fflush(view->out);
}

void live_view_close(struct live_view *view)
{
    if (view->redraws)
        fputs(CURSOR_HOME ERASE_BELOW, view->out);
    view->redraws = false;
    g_queue_clear_full(&view->recent, g_free);
}
