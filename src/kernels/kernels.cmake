# The kernels, built once for each instruction set. The flags stay on that one object, so the
# library as a whole runs on any CPU of its architecture.
add_library(kernels STATIC ${CMAKE_CURRENT_LIST_DIR}/select.c)

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/build.c)
  target_compile_definitions(kernels_${isa} PRIVATE SIMD_HEADER="kernels/simd/${isa}.h"
                             KERNELS_SYMBOL=kernels_${isa} KERNELS_NAME="${isa}")
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  if(CLEAVE_SANITIZE)
    # Checks on the tiles' own arrays would keep them out of registers, at thirty times the time.
    target_compile_options(kernels_${isa} PRIVATE -O2 -g1 --param=asan-stack=0
                           -fno-sanitize-address-use-after-scope
                           -fno-sanitize=pointer-overflow,object-size,null,alignment)
  endif()
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
endif()
