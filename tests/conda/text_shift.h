/* How many bits further up than usual a string's flags lie. It ends the program if they are not in the usual order. */
static size_t text_shift(void) {
  const PyASCIIObject string = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
  uint16_t bits;
  memcpy(&bits, &string.state, sizeof bits);
  const int shift = __builtin_ctz(bits) - 2;
  if (bits >> shift != (1 << 2 | 32 | 64)) abort();
  return shift;
}
