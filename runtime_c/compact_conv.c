/* One loop for all convolutions and dense layers. What differs between them is in a descriptor, and
 * what only some need is reached through its function pointers, so the rest is not linked. */
enum { NPUCC_BATCH = 16, NPUCC_TAP_LOOPS = 3 };

/* One output position, and the channels of it that are being summed. */
struct npucc_batch {
    uint32_t first, size;             /* channels */
    uint32_t counts[NPUCC_TAP_LOOPS]; /* of the taps that lie on the input */
    int32_t x_at, w_at;               /* where the first of those taps is, in the input and the weights */
    int32_t sums[NPUCC_BATCH];
};

/* Steps are in elements. Taps are visited by three loops; the innermost meets consecutive weights. */
struct npucc_conv {
    uint16_t columns, channels, group_channels, channel_weights;
    uint16_t counts[NPUCC_TAP_LOOPS], x_steps[NPUCC_TAP_LOOPS], w_steps[NPUCC_TAP_LOOPS - 1];
    uint16_t x_row, x_column, x_group, x_channel;
    uint16_t y_row, y_column, y_channel;
    int16_t low, high, zero_point, centre, weight_base;
    const void *weights, *requant;
    /* Adds the innermost loop's products to each sum. */
    void (*multiply)(const struct npucc_conv *, struct npucc_batch *, const uint8_t *x, uint32_t w_at);
    /* Writes the code of each sum. */
    void (*finish)(const struct npucc_conv *, const struct npucc_batch *, uint8_t *y);
    /* Leaves out the taps on the padding, if there is any. */
    void (*clip)(const struct npucc_conv *, struct npucc_batch *, int32_t first, int32_t row, int32_t column);
};

/* Kept out of line, where the loops have the core's few registers to themselves. */
NPUCC_OUT_OF_LINE void npucc_sum_batch(const struct npucc_conv *conv, struct npucc_batch *batch, const uint8_t *input)
{
    for (uint32_t i = 0; i < batch->size; ++i) {
        ((volatile int32_t *)batch->sums)[i] = 0; /* or compilers call memset, which is as large as all this */
    }
    for (uint32_t i = 0; i < batch->counts[0]; ++i) {
        for (uint32_t j = 0; j < batch->counts[1] && batch->counts[2]; ++j) {
            conv->multiply(conv, batch, input + (batch->x_at + i * conv->x_steps[0] + j * conv->x_steps[1]),
                           batch->w_at + i * conv->w_steps[0] + j * conv->w_steps[1]);
        }
    }
}

NPUCC_OUT_OF_LINE void npucc_conv_rows(const void *input, void *output, int32_t first, int32_t count,
                            const struct npucc_conv *conv)
{
    struct npucc_batch batch;
    for (int32_t row = 0; row < count; ++row) {
        for (int32_t column = 0; column < conv->columns; ++column) {
            uint8_t *const y = (uint8_t *)output + row * conv->y_row + column * conv->y_column;
            uint32_t group_end = conv->group_channels;
            for (int32_t loop = 0; loop < NPUCC_TAP_LOOPS; ++loop) {
                batch.counts[loop] = conv->counts[loop];
            }
            batch.x_at = row * conv->x_row + column * conv->x_column;
            batch.w_at = 0;
            if (conv->clip) {
                conv->clip(conv, &batch, first, row, column);
            }
            for (batch.first = 0; batch.first < conv->channels; batch.first += batch.size) {
                if (batch.first == group_end) {
                    group_end += conv->group_channels;
                    batch.x_at += conv->x_group;
                }
                batch.size = npucc_min(group_end - batch.first, NPUCC_BATCH);
                npucc_sum_batch(conv, &batch, input);
                conv->finish(conv, &batch, y + batch.first * conv->y_channel);
            }
        }
    }
}
