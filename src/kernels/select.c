/* Chooses among the builds of the kernels at run time. */
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "kernels/kernels.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

extern const Kernels kernels_generic, kernels_avx2, kernels_avx512, kernels_neon;
extern const BfloatKernels bfloat_avx512, bfloat_neon;

const Kernels *kernels_available(size_t index) {
    const Kernels *builds[3] = {&kernels_generic};
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        builds[1] = &kernels_avx2;
        if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl"))
            builds[2] = &kernels_avx512;
    }
#elif defined(__aarch64__)
    builds[1] = &kernels_neon;
#endif
    return index < COUNT_OF(builds) ? builds[index] : nullptr;
}

const BfloatKernels *kernels_bfloat(const Kernels *kernels) {
#if defined(__x86_64__)
    if (text_equal(kernels->name, kernels_avx512.name) && __builtin_cpu_supports("avx512bf16"))
        return &bfloat_avx512;
#elif defined(__aarch64__)
    if (text_equal(kernels->name, kernels_neon.name) && getauxval(AT_HWCAP2) & HWCAP2_BF16)
        return &bfloat_neon;
#endif
    (void)kernels;
    return nullptr;
}

const Kernels *kernels_select(Error *error) {
    const char *wanted = getenv("CLEAVE_ISA");
    const Kernels *chosen = nullptr, *build;
    ShortText names = {""};
    for (size_t i = 0; (build = kernels_available(i)); i++) {
        if (!wanted || !*wanted || strcasecmp(wanted, build->name) == 0)
            chosen = build;
        text_append(names.text, sizeof names.text, "%s%s", i ? ", " : "", build->name);
    }
    if (!chosen)
        error_set(error, CLEAVE_ERROR_USAGE, "CLEAVE_ISA is '%s', but this CPU runs: %s", wanted,
                  names.text);
    return chosen;
}
