/* A cough detector for any board: samples in, events out.
 *
 * It needs lpc.c, a model compiled with `--stream 2`, and that model's cough_model.h. The cough example's
 * build_firmware.py writes them all. The model keeps its window in static memory, so a program has one detector.
 */
#ifndef NPUCC_COUGH_H_
#define NPUCC_COUGH_H_

#include <stdbool.h>

#include "lpc.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COUGH_DEBOUNCE_FRAMES 8

typedef struct {
    lpc_state front_end;
    int32_t margin; /* the cough score less the other score; 0 until the model has a full window */
    int32_t streak; /* frames in a row with a positive margin, up to COUGH_DEBOUNCE_FRAMES */
} cough_detector;

void cough_reset(cough_detector *detector);

/* Takes the next step of samples. True on the frame that completes a streak, and not again until a frame
 * has broken that streak. */
bool cough_push(cough_detector *detector, const int16_t samples[LPC_STEP]);

#ifdef __cplusplus
}
#endif

#endif
