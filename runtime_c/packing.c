typedef uint32_t __attribute__((may_alias)) npucc_word_t;

/* What differs between layers that share their code. Distances in the output are in bytes. */
struct npucc_layer {
    const uint32_t *records; /* each channel's weights and constants */
    uint16_t channels_end;
    uint16_t row_step;
    uint16_t column_step;
    uint16_t sets;
};

#define NPUCC_PACK static inline __attribute__((always_inline, unused))

NPUCC_PACK uint32_t npucc_pair(int32_t lower, int32_t upper)
{
    return (uint32_t)lower + ((uint32_t)upper << 16);
}

/* Four unsigned bytes become two centred words: of bytes 0 and 2, and of bytes 1 and 3. */
NPUCC_PACK void npucc_spread(uint32_t bytes, uint32_t centre, uint32_t *out, int32_t stride)
{
    out[0] = (bytes & 0x00ff00ffu) - centre;
    out[stride] = (bytes >> 8 & 0x00ff00ffu) - centre;
}

/* Two words from four channels at an aligned address. */
NPUCC_PACK void npucc_pair_channels(const void *a, uint32_t flip, uint32_t centre, uint32_t *out, int32_t stride)
{
    npucc_spread(*(const npucc_word_t *)a ^ flip, centre, out, stride);
}

/* Four words from four channels at two aligned addresses: a's in the lower halves, b's in the upper. */
NPUCC_PACK void npucc_pair_places(
    const void *a, const void *b, uint32_t flip, uint32_t centre, uint32_t *out, int32_t stride)
{
    const uint32_t lower = *(const npucc_word_t *)a ^ flip, upper = *(const npucc_word_t *)b ^ flip;
    const uint32_t crossed = (uint16_t)(lower >> 16 ^ upper); /* swaps two halves without another constant */
    npucc_spread(lower ^ crossed << 16, centre, out, stride);
    npucc_spread(upper ^ crossed, centre, out + 2 * stride, stride);
}
