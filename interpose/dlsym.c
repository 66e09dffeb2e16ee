// Callers that look NCCL up at run time get wrappers too, and only for what really exists.
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

#include "interpose/hooks.h"
#include "interpose/lifecycle.h"
#include "interpose/wrappers.h"
#include "tracer/loader.h"

// Returned in two registers.
struct answer {
    void *value;
    dlsym_function *pass_to; // if set, the look-up is not Laggard's business
};

static void *find_real(void *handle, const char *name, const void *caller)
{
    void *found = loader_lookup(handle, name);
    if (loader_is_ours(found) || (!found && handle == RTLD_DEFAULT)) {
        found = loader_lookup_for(caller, name);
        // Fail once more, last, so that dlerror has the usual message.
        return found ?: loader_lookup(RTLD_NEXT, name);
    }
    return found;
}

static __attribute__((noinline)) void *substitute(void *handle, const char *name,
                                                  const void *caller)
{
    int saved_errno = errno;
    void *found = find_real(handle, name, caller);
    if (found) {
        if (*name == 'n' && lifecycle_is_enabled())
            found = wrappers_substitute(name, found);
        else if (*name == 'c' && lifecycle_may_record())
            found = hooks_substitute(name, found);
        dlerror();
    }
    errno = saved_errno;
    return found;
}

// True for the prefix and then a capital letter, as in NVIDIA's names.
static BEFORE_SANITIZERS bool starts_with(const char *name, const char *prefix)
{
    while (*prefix)
        if (*name++ != *prefix++)
            return false;
    return *name >= 'A' && *name <= 'Z';
}

struct answer dlsym_dispatch(void *handle, const char *name, const void *caller);

__attribute__((used)) BEFORE_SANITIZERS struct answer dlsym_dispatch(void *handle, const char *name,
                                                                     const void *caller)
{
    // RTLD_NEXT comes from another interposer, which wants whatever follows it.
    if (handle != RTLD_NEXT && name &&
        (starts_with(name, "nccl") || starts_with(name, "cupti") || starts_with(name, "cu")))
        return (struct answer){substitute(handle, name, caller), NULL};
    return (struct answer){NULL, loader_dlsym()};
}

// The loader finds the caller's scope from the return address, so passing on must be a jump.
#if defined(__x86_64__)
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "  .cfi_startproc\n"
        "  endbr64\n"
        "  mov (%rsp), %rdx\n"
        "  sub $24, %rsp\n"
        "  .cfi_adjust_cfa_offset 24\n"
        "  mov %rdi, (%rsp)\n"
        "  mov %rsi, 8(%rsp)\n"
        "  call dlsym_dispatch\n"
        "  mov (%rsp), %rdi\n"
        "  mov 8(%rsp), %rsi\n"
        "  add $24, %rsp\n"
        "  .cfi_adjust_cfa_offset -24\n"
        "  test %rdx, %rdx\n"
        "  jz 1f\n"
        "  jmp *%rdx\n"
        "1:ret\n"
        "  .cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        ".balign 4\n"
        "dlsym:\n"
        "  .cfi_startproc\n"
        "  hint 34\n" // bti c
        "  stp x29, x30, [sp, -32]!\n"
        "  .cfi_adjust_cfa_offset 32\n"
        "  .cfi_rel_offset x30, 8\n"
        "  stp x0, x1, [sp, 16]\n"
        "  mov x2, x30\n"
        "  bl dlsym_dispatch\n"
        "  mov x16, x1\n"
        "  cbz x16, 1f\n"
        "  ldp x0, x1, [sp, 16]\n"
        "1:ldp x29, x30, [sp], 32\n"
        "  .cfi_adjust_cfa_offset -32\n"
        "  .cfi_restore x30\n"
        "  cbz x16, 2f\n"
        "  br x16\n"
        "2:ret\n"
        "  .cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");
#else
#error "Laggard's library supports x86-64 and AArch64"
#endif
