/* A file to add to another project. */
unsigned checksum(const unsigned char *bytes, unsigned long length) {
  unsigned low = 1, high = 0;
  for (unsigned long at = 0; at < length; at++) {
    low = (low + bytes[at]) % 65521;
    high = (high + low) % 65521;
  }
  return high << 16 | low;
}
