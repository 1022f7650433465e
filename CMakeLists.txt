# Impasto installs and runs without any of this. Each part is built where what it needs is found: the C++ example
# (docs/deploy.md), and the fused attention kernel and its TensorRT plugin (docs/attention.md).
cmake_minimum_required(VERSION 3.25)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # 80 and 120 also carry PTX, which the driver compiles for cards that are not listed.
  set(CMAKE_CUDA_ARCHITECTURES 80 86-real 89-real 90-real 120 CACHE STRING "GPU architectures to build for")
endif()
set(CMAKE_BUILD_TYPE Release CACHE STRING "Kind of build")
project(impasto LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)
if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY)
  add_executable(paint_frames examples/paint_frames.cpp)
  target_include_directories(paint_frames SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(paint_frames PRIVATE ${ONNXRUNTIME_LIBRARY})
  if(LINUX)
    # The library may bring a newer libstdc++ than the compiler's, which it finds by itself when it is loaded.
    target_link_options(paint_frames PRIVATE LINKER:--allow-shlib-undefined)
  endif()
else()
  message(STATUS "Not building the C++ example: add ONNX Runtime's folder to CMAKE_PREFIX_PATH")
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Not building the attention kernel: it needs nvcc")
  return()
endif()
enable_language(CUDA)

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(CMAKE_CUDA_ARCHITECTURES STREQUAL "native")
  set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
# Hopper's own matrix instructions exist only in sm_90a.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90a?(-real)?$" "90a-real")

add_library(kernel OBJECT runtime/kernels/attention.cu)
target_compile_options(kernel PRIVATE --resource-usage)
if("90a-real" IN_LIST CMAKE_CUDA_ARCHITECTURES)
  target_compile_definitions(kernel PRIVATE IMPASTO_HOPPER)
endif()

add_library(impasto_attention SHARED)
target_link_libraries(impasto_attention PRIVATE kernel)

find_path(TENSORRT_INCLUDE_DIR NvInferRuntime.h HINTS ENV TENSORRT_INCLUDE_DIR DOC "The folder of TensorRT's headers")
if(TENSORRT_INCLUDE_DIR)
  add_library(impasto_plugin SHARED runtime/kernels/plugin.cpp)
  target_include_directories(impasto_plugin SYSTEM PRIVATE ${TENSORRT_INCLUDE_DIR}
                                                           ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(impasto_plugin PRIVATE kernel)
else()
  message(STATUS "Building the kernel without its plugin: set TENSORRT_INCLUDE_DIR to the folder of TensorRT's headers")
endif()
