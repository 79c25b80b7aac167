/* Gathers every __shared__ variable. ASan skips a section whose name is a C identifier, so the
   linker's own __start_ and __stop_ symbols cannot serve. */
SECTIONS {
  .emulator.shared : {
    kvassay_emulator_shared_begin = .;
    *(.emulator.shared)
    kvassay_emulator_shared_end = .;
  }
}
INSERT AFTER .data;
