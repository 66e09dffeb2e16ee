// How `laggard watch` shows its events: as JSON Lines, as plain lines, or on a redrawn screen.
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct live_view {
    FILE *out;
    bool as_json;
    bool redraws;
    GQueue recent; // the first lines of the latest events, for the screen
};

struct live_view live_view_open(FILE *out, bool as_json);
// `text` is whole lines. `view` is a struct live_view.
void live_view_tell(void *view, json_t *event, const char *text);
// Does nothing but on a terminal.
void live_view_draw(const struct live_view *view, const char *status, const char *report);
// Ends the redrawing, so that what is told next stays on the screen in full.
void live_view_close(struct live_view *view);
