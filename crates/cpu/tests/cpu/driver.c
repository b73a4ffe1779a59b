/* Runs one launch of the kernels printed above it, which ENTRIES lists.

   A request is 64-bit words: the kernel, the items, the buffer count, then the arguments, the parameters and each
   buffer, all as a byte count and the bytes. The reply is the buffers' bytes. */

#include <stdio.h>
#include <stdlib.h>

#ifndef NEON
#error "not compiled for NEON"
#endif

static u64 read_word(void) {
  u64 value;
  if (fread(&value, sizeof value, 1, stdin) != 1) exit(1);
  return value;
}

static void *read_bytes(u64 *size) {
  *size = read_word();
  void *bytes = malloc(*size + 1);
  if (fread(bytes, 1, *size, stdin) != *size) exit(1);
  return bytes;
}

int main(void) {
  const struct { void (*run)(const launch *, u64, u64, void *); u64 scratch_bytes; } entries[] = {ENTRIES};
  u64 kernel = read_word(), items = read_word(), count = read_word(), sizes[count + 1];
  void *buffers[count + 1], *arguments = read_bytes(sizes), *parameters = read_bytes(sizes);
  void *scratch = aligned_alloc(64, (entries[kernel].scratch_bytes + 63) / 64 * 64);
  for (u64 slot = 0; slot < count; slot++) buffers[slot] = read_bytes(&sizes[slot]);
  entries[kernel].run(&(launch){buffers, arguments, parameters}, 0, items, scratch);
  for (u64 slot = 0; slot < count; slot++) fwrite(buffers[slot], 1, sizes[slot], stdout);
}
