# Emulator workers that are built from patched copies of the real kernels. Each patch is a fault, which
# the environment variable KVASSAY_MUTANT switches on by name.
set(mutant_root ${CMAKE_CURRENT_BINARY_DIR}/mutants)

# kvassay_mutate(FILE OLD NEW): OLD must stand exactly once in optimized/FILE.
function(kvassay_mutate file old new)
  string(FIND "${text_of_${file}}" "${old}" first)
  string(FIND "${text_of_${file}}" "${old}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    # Only the tests need this worker, so a changed kernel must not stop the rest from building.
    set(text "#error A patch in tests/mutants/mutants.cmake no longer fits optimized/${file}\n")
  else()
    string(REPLACE "${old}" "${new}" text "${text_of_${file}}")
  endif()
  set(text_of_${file} "${text}" PARENT_SCOPE)
endfunction()

file(GLOB kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/optimized
     ${PROJECT_SOURCE_DIR}/optimized/*/*.cu ${PROJECT_SOURCE_DIR}/optimized/*/*.cuh)
foreach(file IN LISTS kernel_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
               ${PROJECT_SOURCE_DIR}/optimized/${file})
  file(READ ${PROJECT_SOURCE_DIR}/optimized/${file} text_of_${file})
endforeach()

kvassay_mutate(canary/scatter_req_token_ids.cu
  "if (place < count) tokens.values[i]"
  "if (place < count + MUTANT(read_overrun)) tokens.values[i]")
kvassay_mutate(canary/plan.cu
  "i < p.write_offsets_length;" "i < p.write_offsets_length + MUTANT(write_overrun);")
kvassay_mutate(canary/plan.cu
  "__syncthreads();  // The offsets are complete."
  "if (!MUTANT(missing_block_barrier) && !(MUTANT(divergent_barrier) && thread_in_block() == 40))
     __syncthreads();")
kvassay_mutate(canary/chain.cuh
  "__syncwarp();  // The tile has been read" "if (!MUTANT(missing_warp_barrier)) __syncwarp();  //")
kvassay_mutate(canary/hash.cuh
  "static_cast<uint64_t>(position);"
  "(MUTANT(wrong_hash) ? static_cast<uint32_t>(position) : static_cast<uint64_t>(position));")
kvassay_mutate(canary/kv_hash.cuh
  "__pipeline_wait_prior(1);" "__pipeline_wait_prior(MUTANT(early_read) ? 2 : 1);")
kvassay_mutate(canary/kv_hash.cuh
  "(data + slot * page_bytes);"
  "(data + (MUTANT(narrow_offset) ? static_cast<uint32_t>(slot * page_bytes) : slot * page_bytes));")
kvassay_mutate(canary/canary.cuh
  "atomicAdd(slot_counter, static_cast<unsigned long long>(slots));"
  "MUTANT(lost_atomic) ? *slot_counter += slots : atomicAdd(slot_counter, slots);")
kvassay_mutate(canary/verify.cu
  "p.canary.count_call();"
  "p.canary.count_call();
   for (volatile bool spins = MUTANT(hang) && entries > 40; spins;) {}")

kvassay_mutate(guard_step/guard_tail.cu
  "seeded.hash == request.seed_hash" "(MUTANT(stale_chain) || seeded.hash == request.seed_hash)")
kvassay_mutate(guard_step/guard_tail.cu
  "return scratch.prefixes[index];" "return MUTANT(idle_tail) ? Prefix{} : scratch.prefixes[index];")
kvassay_mutate(guard_step/guard_head.cu "if (i + 1 < length &&" "if (i + 1 < length - MUTANT(short_chain) &&")
kvassay_mutate(guard_step/guard_head.cu
  "* team.blocks + team.block;" "* team.blocks + (MUTANT(same_chains) ? 0 : team.block);")

kvassay_mutate(attention/attention_merge.cu
  "const int64_t row = quad / p.head_pieces;"
  "const int64_t row = MUTANT(narrow_count) ? int32_t(quad / p.head_pieces) : quad / p.head_pieces;")
kvassay_mutate(attention/attention_mma.cu
  "first + own_row < real_rows ? origin_of" "first + own_row < real_rows || MUTANT(neighbours_keys) ? origin_of")
kvassay_mutate(attention/attention_decode.cu
  "tile_.first_key + key, key < tile_.keys);"
  "tile_.first_key + key, key < tile_.keys + MUTANT(unused_slot));")
kvassay_mutate(attention/sequence.cuh
  "first_position - static_cast<int>(p.window_left);"
  "first_position - static_cast<int>(p.window_left) + MUTANT(short_window);")
kvassay_mutate(attention/team_join.cuh
  "= p.sink(place.head);" "= MUTANT(sink_lost_in_join) ? -INFINITY : p.sink(place.head);")
kvassay_mutate(attention/row_softmax.cuh "kDamps && __any" "kDamps && !MUTANT(undamped_weights) && __any")
kvassay_mutate(attention/attention_tiled.cu
  "Scale::of(problem.scale)" "Scale::of(problem.scale * (MUTANT(wrong_scale) ? 1.01 : 1))")
kvassay_mutate(attention/row_windows.cuh
  "int64_t{0}), keys) : keys;" "int64_t{0}), keys) : keys - (MUTANT(dropped_key) && keys >= 256);")

foreach(file IN LISTS kernel_files)
  set(text "${text_of_${file}}")
  file(CONFIGURE OUTPUT ${mutant_root}/optimized/${file} CONTENT "@text@" @ONLY)
endforeach()

# kvassay_mutant_worker(NAME FOLDER PATTERN): a worker in bin/FOLDER. The kernels whose paths match
# the pattern have the faults, and the others are the real ones.
function(kvassay_mutant_worker name folder pattern)
  set(patched ${kernel_files})
  list(FILTER patched INCLUDE REGEX "${pattern}[^/]*\\.cu$")
  list(TRANSFORM patched PREPEND ${mutant_root}/optimized/)
  kvassay_emulate(${name}_kernels COVERAGE SOURCES ${patched})
  target_include_directories(${name}_kernels BEFORE PRIVATE ${mutant_root})
  target_compile_options(${name}_kernels PRIVATE -include ${CMAKE_CURRENT_LIST_DIR}/mutant.h)
  set_target_properties(${name}_kernels PROPERTIES KVASSAY_NO_TIDY ON EXCLUDE_FROM_ALL ON)

  list(TRANSFORM patched REPLACE ".*/" "/")
  list(JOIN patched "|" replaced)
  target_sources(${name}_kernels INTERFACE
    "$<FILTER:$<TARGET_OBJECTS:kvassay_kernels_emulated>,EXCLUDE,${replaced}>")
  target_link_libraries(${name}_kernels PUBLIC kvassay_core)

  add_executable(${name}_worker EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/fuzz/worker/emulator_main.cpp)
  target_link_libraries(${name}_worker PRIVATE kvassay_worker kvassay_backend_emulator ${name}_kernels)
  set_target_properties(${name}_worker PROPERTIES OUTPUT_NAME kvassay-worker-emulator KVASSAY_NO_TIDY ON
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${folder})
endfunction()

kvassay_mutant_worker(kvassay_mutant mutants "^(canary|guard_step)/")
# Attention's kernels take the longest to compile, so only `scripts/test --full` builds this one.
kvassay_mutant_worker(kvassay_attention_mutant attention-mutants "^attention/")

add_executable(kvassay_mutant_simulator)
target_link_libraries(kvassay_mutant_simulator PRIVATE
  kvassay_simulator kvassay_model_emulator kvassay_mutant_kernels)
set_target_properties(kvassay_mutant_simulator PROPERTIES OUTPUT_NAME kvassay-simulator-emulator
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mutants)
add_custom_target(kvassay_mutant_workers)
add_dependencies(kvassay_mutant_workers kvassay_mutant_worker kvassay_mutant_simulator)

# A kernel on a GPU cannot read the environment, so this worker always has the one fault.
if(KVASSAY_HAS_CUDA)
  string(REPLACE "MUTANT(read_overrun)" "1" text "${text_of_canary/scatter_req_token_ids.cu}")
  file(CONFIGURE OUTPUT ${mutant_root}/read_overrun.cu CONTENT "@text@" @ONLY)
  add_executable(kvassay_mutant_cuda_worker
    ${PROJECT_SOURCE_DIR}/fuzz/worker/built_in_main.cpp  ${mutant_root}/read_overrun.cu)
  target_link_libraries(kvassay_mutant_cuda_worker PRIVATE kvassay_worker kvassay_backend_cuda)
  set_target_properties(kvassay_mutant_cuda_worker PROPERTIES OUTPUT_NAME kvassay-worker-cuda
                        LINKER_LANGUAGE CXX
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mutants)
  add_dependencies(kvassay_mutant_workers kvassay_mutant_cuda_worker)
endif()
