/* The front end over a whole recording, so that Python makes one call for it. */
#include "lpc.h"

void extract_features(const int16_t *samples, int32_t frames, int8_t *features)
{
    lpc_state state;
    lpc_reset(&state);
    for (; frames > 0; frames--, samples += LPC_STEP, features += LPC_BINS) {
        lpc_push(&state, samples, features);
    }
}
