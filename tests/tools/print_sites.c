// Prints each numbered call of a trace as: pid, identity, exactness and site, between tabs.
#include <inttypes.h>
#include <stdio.h>

#include "analyzers/diagnose/words.h"
#include "analyzers/model/code.h"
#include "analyzers/model/survey.h"
#include "analyzers/read/inputs.h"

static void print_calls(struct process *process)
{
    struct source_reader *reader = source_open(process->source, false);
    for (const struct record *record; (record = source_next(reader));) {
        if (record->type != RECORD_CALL || !record->call.comm || !record->call.number)
            continue;
        struct op op = {.member = &(struct member){.process = process},
                        .caller = record->call.caller,
                        .site = record->call.site,
                        .site_inferred = record->call.inferred};
        printf("%" PRId64 "\t%" PRIx64 "\t%d\t%s\n", process->pid, code_site_identity(&op),
               code_site_is_exact(&op), words_site(&op));
        words_release();
    }
    source_close(reader);
}

int main(int count, char **words)
{
    (void)count;
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources = inputs_find(words + 1, problems);
    EACH (struct source, source, sources) {
        struct process *process = survey_process(source);
        print_calls(process);
        process_free(process);
    }
    return sources->len == 0;
}
