/* A padded layer's descriptor goes on with the window's rows and columns. */
struct npucc_axis {
    uint16_t size;
    uint16_t x_step;    /* from one input position to the next */
    uint16_t w_step;    /* from one tap to the next */
    uint16_t tap_count; /* what one tap adds to the count of its loop */
    uint8_t loop, is_padded, stride, pad, taps, dilation;
};

struct npucc_padded_conv {
    struct npucc_conv conv;
    struct npucc_axis axes[2];
};

static void npucc_clip(const struct npucc_conv *conv, struct npucc_batch *batch, int32_t first, int32_t row,
                       int32_t column)
{
    const struct npucc_axis *axis = ((const struct npucc_padded_conv *)conv)->axes;
    const int32_t above = first * axis->stride;
    int32_t position = first + row;

    /* The input begins at the first row that this call reads. */
    batch->x_at += (above - npucc_clamp(above - axis->pad, 0, axis->size)) * axis->x_step;
    for (int32_t axes = 2; axes > 0; --axes, ++axis, position = column) {
        if (axis->is_padded) {
            int32_t tap = position * axis->stride - axis->pad, skipped = 0, end = axis->taps;
            while (end > 0 && tap + (end - 1) * axis->dilation >= axis->size) {
                --end;
            }
            for (; skipped < end && tap < 0; tap += axis->dilation) {
                ++skipped;
            }
            batch->counts[axis->loop] = (end - skipped) * axis->tap_count;
            batch->x_at += (skipped * axis->dilation - axis->pad) * axis->x_step;
            batch->w_at += skipped * axis->w_step;
        }
    }
}
