// The parts of `laggard watch`.
#pragma once

#include <jansson.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/model/live.h"

// watch_look.c. Judges the job as it is now, in a forked copy of the model. NULL if that failed,
// and an empty object if there is no job yet. Otherwise:
//   job       ranks, communicators and started
//   findings  as in a report; `texts` holds each as text
//   verdict, status, operations, and `clean` if every rank has exited with 0
//   report    as text; and `json`, if this is the `last` look
json_t *watch_look(struct live *live, const struct remedy_options *remedies, bool last);

// watch_news.c. Turns a series of looks into events. `tell` gets each, with its text.
struct news {
    void (*tell)(void *listener, json_t *event, const char *text);
    void *listener;
    struct hooks *hooks;       // or NULL
    enum confidence hook_from; // the least confidence that a hook is run for
    json_t *job;
    unsigned attempt;
    GHashTable *standing; // the findings that were told and have not cleared
};

// The `last` look at a job tells all that it shows at once.
void news_compare(struct news *news, json_t *look, unsigned attempt, bool last);
void news_tell(const struct news *news, const char *name, json_t *details, const char *text);
void news_clear(struct news *news);

// watch_hooks.c. Runs the user's command, and never waits for it.
struct hooks *hooks_new(const char *command);
void hooks_add(struct hooks *hooks, const json_t *input);
void hooks_tend(struct hooks *hooks);
// Gives them a moment to finish, and leaves the rest running.
void hooks_free(struct hooks *hooks);

static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
