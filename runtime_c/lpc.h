/* The audio front end of TI's preset MSPM0_LPC_8820, in 32-bit integers.
 *
 * Each step of 176 samples at 8820 Hz gives 70 features: the spectral envelope of an order-10 linear
 * predictor, in steps of 0.204 dB. The envelope is relative to the frame's own power, so the features
 * carry no loudness. The code needs no division routine and no floating point.
 */
#ifndef NPUCC_LPC_H_
#define NPUCC_LPC_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LPC_SAMPLE_RATE 8820
#define LPC_STEP 176   /* new samples in each frame: 19.955 ms */
#define LPC_WINDOW 264 /* samples that each frame analyses */
#define LPC_ORDER 10
#define LPC_BINS 70
#define LPC_WORDS_PER_SAMPLE 10 /* every fifth left word of a 44.1 kHz stereo stream */
#define LPC_SILENCE 4           /* every feature of a frame of zeros */

typedef struct {
    /* Scratch, kept here because TI's examples reserve as little as 256 bytes of stack. */
    int32_t windowed[LPC_WINDOW + LPC_ORDER];
    int16_t overlap[LPC_WINDOW - LPC_STEP]; /* the previous frame's end, after pre-emphasis */
    int16_t last_sample;
} lpc_state;

/* Makes `count` samples from `count * LPC_WORDS_PER_SAMPLE` I2S words, of which the first is a left one.
 * There is no anti-alias filter, as in TI's preset. */
void lpc_samples_from_i2s(const int32_t *words, int16_t *samples, size_t count);

/* Starts a stream, as if silence had come before it. */
void lpc_reset(lpc_state *state);

/* Takes the next step of samples and gives the features of the frame that ends with them. */
void lpc_push(lpc_state *state, const int16_t samples[LPC_STEP], int8_t features[LPC_BINS]);

#ifdef __cplusplus
}
#endif

#endif
