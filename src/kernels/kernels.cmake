# The kernels, built once for each instruction set. The flags stay on that one object, so the
# library as a whole runs on any CPU of its architecture.
add_library(kernels STATIC ${CMAKE_CURRENT_LIST_DIR}/select.c ${CMAKE_CURRENT_LIST_DIR}/select_codes.c)

# The table FAMILY_NAME, from `source` over the vectors of `isa`, with the flags that follow.
function(add_build family source name isa)
  set(target ${family}_${name})
  add_library(${target} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  target_compile_definitions(${target} PRIVATE SIMD_HEADER="kernels/simd/${isa}.h"
                             CODES_HEADER="kernels/simd/${isa}_codes.h" BASE_NAME="${isa}"
                             KERNELS_SYMBOL=${target} KERNELS_NAME="${name}")
  target_compile_options(${target} PRIVATE ${ARGN})
  if(CLEAVE_SANITIZE)
    # Checks on the tiles' own arrays would keep them out of registers, at thirty times the time.
    target_compile_options(${target} PRIVATE -O2 --param=asan-stack=0
                           -fno-sanitize-address-use-after-scope
                           -fno-sanitize=pointer-overflow,object-size,null,alignment)
  endif()
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

function(add_kernels isa)
  add_build(kernels build.c ${isa} ${isa} ${ARGN})
  add_build(codes build_codes.c ${isa} ${isa} ${ARGN})
endfunction()

add_kernels(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 ${avx512})
  add_build(codes build_codes.c avx2_narrow avx2 -mavx2 -mfma -DHAS_NARROW_WEIGHTS)
  add_build(codes build_codes.c avx512_narrow avx512 ${avx512} -DHAS_NARROW_WEIGHTS)
  add_build(codes build_codes.c avx512_vnni avx512 ${avx512} -mavx512vnni)
  add_build(bfloat build_bfloat.c avx512 avx512 ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
  add_build(codes build_codes.c neon_dot neon -march=armv8.2-a+dotprod)
  add_build(bfloat build_bfloat.c neon neon -march=armv8.2-a+bf16)
endif()
