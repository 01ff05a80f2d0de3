/* The greater of each pair of bytes in two words. `lowest` is four of their type's lowest value,
 * and `top_bits` is 0x80808080. */
NPUCC_INLINE int32_t npucc_max_bytes(int32_t a, int32_t b, int32_t lowest, int32_t top_bits)
{
    const uint32_t differ = (uint32_t)(a ^ b);
    /* Taken as unsigned, each byte is 128 + (a - b) / 2. That borrows nothing from the next. */
    const uint32_t halved = (differ >> 1 | (uint32_t)top_bits) - (differ & (uint32_t)b);
    uint32_t a_wins = (lowest ? halved ^ differ : halved) & (uint32_t)top_bits;
    if (NPUCC_IS_KNOWN(a) && a == lowest) {
        return b;
    }
    NPUCC_OPAQUE(a_wins); /* or it is computed with more constants than there are registers */
    return b ^ (int32_t)(differ & ((a_wins << 1) - (a_wins >> 7)));
}
