typedef uint32_t __attribute__((may_alias)) npucc_word_t;

/* What differs between layers that share their code. Distances in the output are in bytes. */
struct npucc_layer {
    const uint32_t *records; /* each channel's weights and constants */
    int32_t channels_end;
    int32_t row_step;
    int32_t column_step;
    int32_t sets;
};

static inline __attribute__((always_inline, unused)) uint32_t npucc_pair(int32_t lower, int32_t upper)
{
    return (uint32_t)lower + ((uint32_t)upper << 16);
}

/* Four unsigned bytes become two centred pairs. */
static inline __attribute__((always_inline, unused)) void npucc_two_pairs(uint32_t bytes, uint32_t centre,
                                                                      uint32_t *even, uint32_t *odd)
{
    *even = (bytes & 0x00ff00ffu) - centre;
    *odd = (bytes >> 8 & 0x00ff00ffu) - centre;
}
