// The sanitizers' defaults in a worker. ASAN_OPTIONS and UBSAN_OPTIONS override them.

// An abort prints its stack, which is how a hang shows where it is. No kernel allocates, so a
// quarantine and allocation stacks would only cost memory and time.
extern "C" const char* __asan_default_options() {
  return "handle_abort=1:handle_sigill=1:detect_leaks=0:detect_stack_use_after_return=0:"
         "allocator_may_return_null=1:quarantine_size_mb=0:thread_local_quarantine_size_kb=0:"
         "malloc_context_size=0:print_legend=0";
}

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }
