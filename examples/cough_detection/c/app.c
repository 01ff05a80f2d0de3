/* See app.h. The interrupt fills one step while the main loop works on the other. Each counter has one
 * writer and is stored by one instruction, so there is no need for a lock. */
#include "app.h"

#define BLOCKS_PER_STEP (LPC_STEP / APP_BLOCK_SAMPLES)
#define RING_BLOCKS (2 * BLOCKS_PER_STEP)

static cough_detector detector;
static int16_t ring[RING_BLOCKS * APP_BLOCK_SAMPLES];
static volatile uint32_t blocks_taken, blocks_used, blocks_dropped;

static int16_t *place_of(uint32_t block)
{
    return &ring[block % RING_BLOCKS * APP_BLOCK_SAMPLES];
}

void app_start(void)
{
    cough_reset(&detector);
    blocks_taken = 0;
    blocks_used = 0;
    blocks_dropped = 0;
}

void app_take_block(const int32_t words[APP_BLOCK_WORDS])
{
    if (blocks_taken - blocks_used == RING_BLOCKS) {
        blocks_dropped++;
        return;
    }
    lpc_samples_from_i2s(words, place_of(blocks_taken), APP_BLOCK_SAMPLES);
    blocks_taken++;
}

bool app_poll(void)
{
    if (blocks_taken - blocks_used < BLOCKS_PER_STEP) {
        return false;
    }
    const bool detected = cough_push(&detector, place_of(blocks_used));
    blocks_used += BLOCKS_PER_STEP;
    return detected;
}

int32_t app_margin(void)
{
    return detector.margin;
}

uint32_t app_dropped_blocks(void)
{
    return blocks_dropped;
}
