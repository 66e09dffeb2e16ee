// The readers of another thread's memory must survive whatever they find there.
#include <glib.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "tracer/stacks/cfi.h"
#include "tracer/stacks/python_lines.h"

static struct peek peek;

static void reads_stop_at_memory_that_is_not_there(void **state)
{
    (void)state;
    size_t page = getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(memory, 1, 2 * page);
    mprotect(memory + page, page, PROT_NONE);
    peek_forget(&peek);
    assert_int_equal(peek_number(&peek, (uintptr_t)memory + page - 2, 2), 0x101);
    assert_int_equal(peek_number(&peek, (uintptr_t)memory + page - 2, 3), 0);
    assert_int_equal(peek_word(&peek, 0) | peek_word(&peek, UINTPTR_MAX - 3), 0);
    munmap(memory, 2 * page);
}

struct tables {
    uintptr_t start;
    size_t size;
};

static int find_own_tables(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            ((struct tables *)data)->start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
    struct tables *tables = data;
    // .eh_frame follows its index, to the end of the segment.
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        uintptr_t end = start + info->dlpi_phdr[i].p_memsz;
        if (info->dlpi_phdr[i].p_type == PT_LOAD && start <= tables->start && tables->start < end)
            tables->size = end - tables->start;
    }
    return 1;
}

static void damaged_unwind_tables_are_survived(void **state)
{
    (void)state;
    struct tables tables = {0};
    dl_iterate_phdr(find_own_tables, &tables);
    g_autofree uint8_t *copy = g_malloc(tables.size);
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    // The tables hold only offsets, so the code seems to move with them.
    uintptr_t pc = (uintptr_t)cfi_find_row + ((uintptr_t)copy - tables.start);
    unsigned refused = 0;
    for (int round = 0; round < 5000; round++) {
        peek_forget(&peek);
        assert_true(peek_bytes(&peek, tables.start, copy, tables.size));
        for (int i = 0; i < round % 200; i++)
            copy[g_rand_int(random) % tables.size] = g_rand_int(random);
        peek_forget(&peek);
        struct cfi_row row;
        bool found = cfi_find_row(&peek, (uintptr_t)copy, pc + round % 199, &row);
        assert_true(found || round % 200);
        assert_true(round > 0 || row.frame.base == CFI_SP);
        refused += !found;
    }
    assert_true(refused > 0);
}

static void damaged_python_objects_give_bounded_text(void **state)
{
    (void)state;
    static const struct python_layout layouts[] = {PYTHON_LAYOUTS};
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    static uint64_t heap[512];
    for (int round = 0; round < 5000; round++) {
        // Pointers into the heap, small numbers, and noise.
        for (size_t i = 0; i < G_N_ELEMENTS(heap); i++) {
            uint64_t noise = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
            heap[i] = (uint64_t[]){(uintptr_t)&heap[noise % 400], noise % 1000, noise}[noise % 3];
        }
        struct python python = {layouts[round % G_N_ELEMENTS(layouts)], .code_type = heap[1]};
        struct python_frame frame = {(uintptr_t)heap, heap[round % 100]};
        struct python_line line;
        peek_forget(&peek);
        assert_true(python_describe(&python, &peek, &frame, &line));
        assert_true(strlen(line.text) < sizeof line.text);
        assert_ptr_equal(strchr(line.text, '\t'), strrchr(line.text, '\t'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_stop_at_memory_that_is_not_there),
        cmocka_unit_test(damaged_unwind_tables_are_survived),
        cmocka_unit_test(damaged_python_objects_give_bounded_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
