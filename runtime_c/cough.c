/* See cough.h. */
#include "cough.h"

#include "cough_model.h"
#include "tvmgen_default.h"

void cough_reset(cough_detector *detector)
{
    lpc_reset(&detector->front_end);
    tvmgen_default_stream_reset();
    detector->margin = 0;
    detector->streak = 0;
}

bool cough_push(cough_detector *detector, const int16_t samples[LPC_STEP])
{
    int8_t features[LPC_BINS];
    lpc_push(&detector->front_end, samples, features);

    cough_code codes[LPC_BINS];
    for (int bin = 0; bin < LPC_BINS; bin++) {
        codes[bin] = cough_codes[features[bin] - INT8_MIN];
    }

    cough_score scores[2];
    struct tvmgen_default_outputs outputs = {scores};
    if (!tvmgen_default_stream_push(codes, &outputs)) {
        return false;
    }

    detector->margin = scores[0] - scores[1];
    if (detector->margin <= 0) {
        detector->streak = 0;
        return false;
    }
    return detector->streak < COUGH_DEBOUNCE_FRAMES && ++detector->streak == COUGH_DEBOUNCE_FRAMES;
}
