// Prints the tables that the code is built from, as Markdown. The docs hold the same lines.
#include "analyzers/cli/cli.h"
#include "analyzers/diagnose/causes.h"
#include "tracer/format/record.h"
#include "tracer/settings.h"

static void print_settings(void)
{
    puts("| Variable | Default | Meaning |\n|---|---|---|");
    for (const struct setting_row *row = setting_rows; row < setting_rows + SETTING_COUNT; row++) {
        g_auto(GStrv) choices = g_strsplit(row->choices ?: "", "|", -1);
        g_autofree char *listed = g_strjoinv(", ", choices);
        printf("| `%s` | %s | %s", row->variable, row->fallback, row->help);
        printf(*listed ? " One of %s. |\n" : "%s |\n", listed);
    }
}

static void print_causes(void)
{
    puts("| Cause | Kind | Meaning | Action |\n|---|---|---|---|");
    for (const struct cause_row *row = cause_rows; row < cause_rows + CAUSE_COUNT; row++)
        printf("| `%s` | %s | %s | %s |\n", row->id, row->kind, row->meaning, row->action);
}

static void print_records(void)
{
    puts("| Type | Name | Fields after `time` | Meaning |\n|---|---|---|---|");
    for (unsigned type = 0; type < RECORD_TYPE_LIMIT; type++) {
        const struct record_layout *layout = record_layout(type);
        if (!layout)
            continue;
        printf("| %u | `%s` |", type, layout->name);
        for (unsigned i = 1; i < layout->field_count; i++)
            printf(" %s", layout->field_names[i]);
        printf(" | %s |\n", layout->meaning);
    }
}

int command_reference(const struct command *command, char ***arguments)
{
    if (!cli_parse(command, arguments, NULL, NULL))
        return EXIT_BAD_INPUT;
    const char *table = (*arguments)[1];
    if (g_strcmp0(table, "settings") == 0)
        print_settings();
    else if (g_strcmp0(table, "causes") == 0)
        print_causes();
    else if (g_strcmp0(table, "records") == 0)
        print_records();
    else
        return cli_fail("Name a table: %s.", command->operands);
    return 0;
}
