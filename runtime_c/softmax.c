/* power * gain / total, rounded half up by `fraction_bits`. The quotient has few bits, so long
 * division is quicker and smaller than the library's. */
static int32_t npucc_softmax_share(uint32_t power, uint64_t gain, uint64_t total, int32_t fraction_bits)
{
    uint64_t rest = (power * gain + (total << (fraction_bits - 1))) >> fraction_bits;
    int32_t share = 0, bit = 1;
    for (; total <= rest >> 1; total <<= 1) {
        bit <<= 1;
    }
    for (; bit != 0; bit >>= 1, total >>= 1) {
        if (total <= rest) {
            rest -= total;
            share += bit;
        }
    }
    return share;
}
