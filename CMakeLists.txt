cmake_minimum_required(VERSION 4.4)
project(cleave VERSION 0.1.0 LANGUAGES C)

option(CLEAVE_WERROR "Treat warnings as errors" OFF)
option(CLEAVE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(CLEAVE_TESTS "Build the tests, which need cmocka" OFF)
option(CLEAVE_KERNELS_ONLY "Build only the kernels and their check, which need no library" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Cleave needs GCC 16 or later, but ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}")
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CLEAVE_WERROR})
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(include src ${CMAKE_BINARY_DIR}/generated)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    -Wmissing-prototypes -Wstrict-prototypes -Wno-missing-field-initializers)
if(CLEAVE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=address,undefined)
endif()

enable_testing()
include(src/kernels/kernels.cmake)
if(CLEAVE_KERNELS_ONLY)
  add_subdirectory(tests)
  return()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ENGINE REQUIRED IMPORTED_TARGET libprotobuf-c jansson libjpeg spng libexif zlib libzstd)
pkg_check_modules(NETWORK REQUIRED IMPORTED_TARGET libcurl libmicrohttpd gnutls)
pkg_check_modules(FOG REQUIRED IMPORTED_TARGET libmosquitto sqlite3 libpq)
find_library(CSV csv REQUIRED)
find_library(SVM svm REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT generated/onnx.pb-c.c generated/onnx.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_SOURCE_DIR}/src/graph --c_out=generated onnx.proto
  DEPENDS src/graph/onnx.proto)

function(add_folders target)
  list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  target_sources(${target} PRIVATE ${sources})
endfunction()

add_library(engine_objects OBJECT generated/onnx.pb-c.c)
add_folders(engine_objects base graph data ops engine)
target_link_libraries(engine_objects PUBLIC kernels PkgConfig::ENGINE Threads::Threads m)

add_library(network_objects OBJECT)
add_folders(network_objects train predict plan prune quantize net device edge)
target_link_libraries(network_objects PUBLIC engine_objects PkgConfig::NETWORK ${SVM})

# Without these the compiler may not vectorise a square root or a choice. Results are the same.
set_source_files_properties(src/train/optimizer.c src/train/gradient_batch_norm.c PROPERTIES
                            COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

add_library(fog_objects OBJECT)
add_folders(fog_objects fog cloud)
target_link_libraries(fog_objects PUBLIC network_objects PkgConfig::FOG ${CSV})

# A program that only runs models links the first, and needs no network library.
add_library(cleave_engine SHARED)
target_link_libraries(cleave_engine PRIVATE engine_objects)
add_library(cleave SHARED)
target_link_libraries(cleave PRIVATE engine_objects network_objects)

add_executable(cleave_command)
add_folders(cleave_command cli)
target_link_libraries(cleave_command PRIVATE engine_objects network_objects fog_objects)
set_target_properties(cleave_command PROPERTIES OUTPUT_NAME cleave)

# `cleave fog node` hands over to this. From an archive, it takes only what a node calls.
add_library(node_parts STATIC)
target_link_libraries(node_parts PUBLIC engine_objects network_objects fog_objects)
add_executable(cleave-node src/cli/node/main.c src/cli/fog.c src/cli/fog_node.c src/cli/launch.c
                           src/cli/options.c src/cli/printing.c)
target_link_libraries(cleave-node PRIVATE node_parts)
target_link_options(cleave-node PRIVATE LINKER:--as-needed)
add_dependencies(cleave_command cleave-node)

add_executable(classify examples/classify.c)
target_link_libraries(classify cleave)

add_executable(bench_planning bench/planning.c)
target_link_libraries(bench_planning engine_objects network_objects)
add_executable(bench_allocation bench/allocation.c)
target_link_libraries(bench_allocation engine_objects network_objects)
add_library(bench_training MODULE bench/training.c)
target_link_libraries(bench_training engine_objects network_objects)

if(CLEAVE_TESTS)
  add_subdirectory(tests)
endif()
