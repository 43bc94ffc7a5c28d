# Builds the examples against an installed library:
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX [-DLINKAGE=static] && cmake --build build

cmake_minimum_required(VERSION 3.16)
project(tensor_loader_examples C CXX)

set(LINKAGE shared CACHE STRING "shared or static")
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)

find_package(tensor_loader 0.1 REQUIRED)

set(examples list packed convert)
if(UNIX)
  list(APPEND examples store)
endif()
foreach(example IN LISTS examples)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE tensor_loader::${LINKAGE})
endforeach()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(DLPACK_INCLUDE_DIR)
  add_executable(upload upload.cpp)
  target_include_directories(upload SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_link_libraries(upload PRIVATE tensor_loader::${LINKAGE})
else()
  message(STATUS "upload is left out: it needs dlpack/dlpack.h")
endif()
