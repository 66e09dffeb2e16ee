#include "analyzers/model/aspects.h"

#include "analyzers/model/code.h"
#include "analyzers/model/configuration.h"

void aspects_open(struct process *process)
{
    process->code = code_new();
}

void aspects_close(struct process *process)
{
    code_free(process->code);
    configuration_free(process->configuration);
}

void aspects_define(struct process *process, const struct record *record)
{
    code_define(process->code, record);
    configuration_define(process, record);
}

void aspects_observe(struct process *process, const struct source_reader *reader,
                     const struct record *record)
{
    (void)reader;
    if (record)
        code_observe(process->code, record);
}

void aspects_describe(struct op *op)
{
    (void)op;
}

void aspects_compare(const struct channel *channel, const struct match *match)
{
    (void)channel;
    (void)match;
}
