/* The firmware between a board's I2S interrupt and its main loop. */
#ifndef COUGH_APP_H_
#define COUGH_APP_H_

#include "cough.h"

/* A quarter of a step, 5 ms. Two DMA buffers of a whole step would take 14 KB. */
#define APP_BLOCK_SAMPLES (LPC_STEP / 4)
#define APP_BLOCK_WORDS (APP_BLOCK_SAMPLES * LPC_WORDS_PER_SAMPLE)

/* Call before the interrupt is enabled. */
void app_start(void);

/* Call from the interrupt with each block of words, which must begin with a left one. */
void app_take_block(const int32_t words[APP_BLOCK_WORDS]);

/* Call from the main loop. Runs the detector if a step is waiting; true if that finds a cough. */
bool app_poll(void);

/* How far the cough score led the other score in the latest step. */
int32_t app_margin(void);

/* Blocks that were dropped because the main loop had fallen a whole step behind. */
uint32_t app_dropped_blocks(void);

#endif
