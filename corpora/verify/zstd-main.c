/* zstd-main -TN: compresses standard input with N worker threads, and checks that it decompresses to the same bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum { MAX_INPUT = 1 << 22, SMALLEST_JOB = 1 << 19 };

int main(int count, char **words) {
  int workers = count > 1 ? atoi(words[1] + strlen("-T")) : 0;
  char *input = malloc(MAX_INPUT), *restored = malloc(MAX_INPUT);
  size_t length = fread(input, 1, MAX_INPUT, stdin);
  size_t capacity = ZSTD_compressBound(length);
  char *packed = malloc(capacity);

  ZSTD_CCtx *context = ZSTD_createCCtx();
  if (ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, workers)))
    return 2;
  ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, SMALLEST_JOB);
  size_t packed_length = ZSTD_compress2(context, packed, capacity, input, length);
  ZSTD_freeCCtx(context);
  if (ZSTD_isError(packed_length))
    return 3;
  fwrite(packed, 1, packed_length, stdout);
  return ZSTD_decompress(restored, MAX_INPUT, packed, packed_length) != length || memcmp(input, restored, length) != 0;
}
