/* What a routine that adds a chunk of the depth to all channels' sums is given. */
struct npucc_pass {
    const uint32_t *words;
    const uint32_t *words_end;
    uint32_t *sums;
    const uint32_t *sums_end;
    const uint32_t *earlier; /* the sums so far: `sums` itself, or six zeros */
    int32_t earlier_step;    /* bytes from one tile's to the next */
};
