/* Chooses among the builds of the kernels on codes at run time. */
#include "base/text.h"
#include "kernels/codes.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

extern const CodeKernels codes_generic, codes_avx2, codes_avx2_narrow, codes_avx512,
    codes_avx512_narrow, codes_avx512_vnni, codes_neon, codes_neon_dot;

const CodeKernels *code_kernels_available(size_t index) {
    const CodeKernels *builds[6] = {&codes_generic};
#if defined(__x86_64__)
    builds[1] = kernels_available(1) ? &codes_avx2 : nullptr;
    builds[2] = builds[1] ? &codes_avx2_narrow : nullptr;
    builds[3] = kernels_available(2) ? &codes_avx512 : nullptr;
    builds[4] = builds[3] ? &codes_avx512_narrow : nullptr;
    builds[5] = builds[3] && __builtin_cpu_supports("avx512vnni") ? &codes_avx512_vnni : nullptr;
#elif defined(__aarch64__)
    builds[1] = &codes_neon;
    builds[2] = getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &codes_neon_dot : nullptr;
#endif
    return index < COUNT_OF(builds) ? builds[index] : nullptr;
}

const CodeKernels *code_kernels_for(const Kernels *kernels, bool has_narrow_weights) {
    const CodeKernels *chosen = &codes_generic, *build;
    for (size_t i = 1; (build = code_kernels_available(i)); i++)
        if ((has_narrow_weights || !build->is_narrow) &&
            (kernels->name ? text_equal(build->base, kernels->name)
                           : build->lanes <= kernels->lanes))
            chosen = build;
    return chosen;
}
