/* Compresses a short text at three levels and expands it again. Link it with zlib's sources. */
#include <stdio.h>
#include <string.h>
#include "zlib.h"

int main(void) {
  static unsigned char text[600], packed[800], unpacked[600];
  for (unsigned index = 0; index < sizeof text; index++)
    text[index] = "the quick brown fox "[index * (1 + index / 150) % 20];
  for (int level = 0; level < 9; level += 3) {
    uLongf packed_size = sizeof packed, unpacked_size = sizeof unpacked;
    if (compress2(packed, &packed_size, text, sizeof text, level) != Z_OK ||
        uncompress(unpacked, &unpacked_size, packed, packed_size) != Z_OK)
      return 1;
    printf("%lu %lx %d\n", packed_size, crc32(0, packed, packed_size), memcmp(text, unpacked, sizeof text));
  }
  return 0;
}
