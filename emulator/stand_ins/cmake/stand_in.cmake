# Builds a library that the dynamic loader takes for one of NVIDIA's: the same soname, symbol version
# and functions. Each function is generated as a weak definition that fails by name, and a real
# definition among SOURCES takes its place.

# Reads a real library's soname, symbol version (empty if it has none) and functions.
function(twinstep_read_library path)
  execute_process(COMMAND ${CMAKE_READELF} --dynamic ${path}
    OUTPUT_VARIABLE dynamic COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "\\(SONAME\\)[^[]*\\[([^]]+)\\]" ignored "${dynamic}")
  set(soname ${CMAKE_MATCH_1} PARENT_SCOPE)

  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${path}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "@@([^\n]+)" ignored "${symbols}")
  set(version "${CMAKE_MATCH_1}" PARENT_SCOPE)
  string(REGEX MATCHALL " [TW] (__cuda|[a-z])[A-Za-z0-9_]+" functions "${symbols}")
  list(TRANSFORM functions REPLACE "^ . " "")
  list(REMOVE_DUPLICATES functions)
  set(functions ${functions} PARENT_SCOPE)
endfunction()

# LIKE         the real library; or else SONAME and FUNCTIONS, where there is none to read
# STATUS       what a refused call returns: that library's code for "not supported"
# REFUSE_WITH  the function in the runtime's stand-in that reports a refused call
function(twinstep_stand_in name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LIKE;SONAME;STATUS;REFUSE_WITH" "FUNCTIONS;SOURCES")
  set(soname ${arg_SONAME})
  set(version "")
  set(functions ${arg_FUNCTIONS})
  if(arg_LIKE)
    twinstep_read_library(${arg_LIKE})
  endif()
  if(NOT arg_REFUSE_WITH)
    set(arg_REFUSE_WITH twinstep_refuse_library_call)
  endif()

  set(definitions "")
  set(exports "")
  foreach(function IN LISTS functions)
    if(function MATCHES "^cuGetError(Name|String)$")
      string(APPEND definitions "EXPLAIN_BY_POINTER(${function})\n")
    elseif(function MATCHES "Get(ErrorName|ErrorString|LastError)$" AND NOT name STREQUAL "cudart")
      string(APPEND definitions "EXPLAIN(${function})\n")
    else()
      string(APPEND definitions "REFUSE(${function})\n")
    endif()
    string(APPEND exports "    ${function};\n")
  endforeach()
  set(base ${CMAKE_CURRENT_BINARY_DIR}/${name})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/refused.c.in ${base}_refused.c @ONLY)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map.in ${base}.map @ONLY)
  set_source_files_properties(${base}_refused.c PROPERTIES COMPILE_OPTIONS -O0)

  set(target twinstep_${name}_stand_in)
  add_library(${target} SHARED ${arg_SOURCES} ${base}_refused.c)
  # The whole soname is the file's name, so that the folder holds no links.
  set_target_properties(${target} PROPERTIES
    PREFIX "" SUFFIX "" OUTPUT_NAME ${soname}
    LIBRARY_OUTPUT_DIRECTORY ${TWINSTEP_STAND_IN_DIR}
    LINK_DEPENDS ${base}.map)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} include)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # Calls between its own functions must not go to a program that interposes one of them.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${base}.map LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  if(arg_SOURCES)
    target_link_libraries(${target} PRIVATE twinstep::emulator fmt::fmt)
  endif()
  if(NOT name STREQUAL "cudart")
    target_link_libraries(${target} PRIVATE twinstep_cudart_stand_in)
  endif()
  add_dependencies(twinstep_stand_ins ${target})
endfunction()
