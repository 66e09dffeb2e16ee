#include "analyzers/model/aspects.h"

#include "analyzers/model/buffers/agreement.h"
#include "analyzers/model/buffers/buffers.h"
#include "analyzers/model/code.h"
#include "analyzers/model/configuration.h"
#include "analyzers/model/payloads.h"

void aspects_open(struct process *process)
{
    process->code = code_new();
}

void aspects_close(struct process *process)
{
    buffers_free(process->buffers);
    payloads_free(process->payloads);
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
    buffers_observe(process, reader, record);
    payloads_observe(process, record);
    if (record)
        code_observe(process->code, record);
}

void aspects_describe(struct op *op)
{
    buffers_describe(op);
    payloads_describe(op);
}

void aspects_compare(const struct match *match)
{
    agreement_check(match);
    payloads_compare(match);
}
