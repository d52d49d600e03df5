# find_package(tcompress) gives these targets:
#
#   tcompress::tcompress     C and C++. For tcompress_mpi.h, link MPI::MPI_C or MPI::MPI_CXX too.
#   tcompress::fortran       the module tcompress, if the project has enabled Fortran
#   tcompress::fortran_mpi   that and tcompress_mpi, if MPI for Fortran is found
#
# Every Fortran compiler has its own format for modules, so the project's compiler builds them.
get_filename_component(_tcompress_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET tcompress::tcompress)
  add_library(tcompress::tcompress STATIC IMPORTED)
  set_target_properties(tcompress::tcompress PROPERTIES
    IMPORTED_LOCATION "${_tcompress_prefix}/lib/libtcompress.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_tcompress_prefix}/include"
    INTERFACE_LINK_LIBRARIES pthread)
endif()

function(_tcompress_module name source)
  if(NOT TARGET tcompress::${name})
    set(modules "${CMAKE_BINARY_DIR}/tcompress_modules")
    file(MAKE_DIRECTORY "${modules}")
    add_library(tcompress_${name} STATIC EXCLUDE_FROM_ALL "${_tcompress_prefix}/include/${source}")
    set_target_properties(tcompress_${name} PROPERTIES Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
    target_include_directories(tcompress_${name} PUBLIC "${modules}")
    target_link_libraries(tcompress_${name} PUBLIC ${ARGN})
    add_library(tcompress::${name} ALIAS tcompress_${name})
  endif()
endfunction()

if(CMAKE_Fortran_COMPILER_LOADED)
  _tcompress_module(fortran tcompress.f90 tcompress::tcompress)
  if(NOT TARGET MPI::MPI_Fortran)
    find_package(MPI QUIET COMPONENTS Fortran)
  endif()
  if(TARGET MPI::MPI_Fortran)
    _tcompress_module(fortran_mpi tcompress_mpi.f90 tcompress::fortran MPI::MPI_Fortran)
  endif()
endif()
