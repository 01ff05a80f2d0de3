/* A layer's rows from earlier frames: one entry for each frame, and the newest at `*newest`. */
struct ring {
    uint8_t *entries;
    int32_t *newest;
    int32_t count;
    int32_t entry_bytes;
};

static void remember(const struct ring *ring, const uint8_t *rows)
{
    int32_t slot = *ring->newest + 1;
    *ring->newest = slot = slot == ring->count ? 0 : slot;
    move_down(ring->entries + slot * ring->entry_bytes, rows, (uint32_t)ring->entry_bytes);
}

/* The first entry is `age` frames old, and each of the others `stride` frames younger. */
static void recall(const struct ring *ring, uint8_t *rows, int32_t count, int32_t age, int32_t stride)
{
    for (; count > 0; count--, age -= stride, rows += ring->entry_bytes) {
        int32_t slot = *ring->newest - age;
        slot += slot < 0 ? ring->count : 0;
        move_down(rows, ring->entries + slot * ring->entry_bytes, (uint32_t)ring->entry_bytes);
    }
}
