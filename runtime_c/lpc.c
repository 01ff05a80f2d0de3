/* See lpc.h. Qn is a value times 2^n. Right shifts of negative values are arithmetic, as they are in
 * every compiler for Arm.
 *
 * The preset raises lag 0 of the autocorrelation by a tenth, which keeps the eigenvalues of the
 * normalised Toeplitz matrix above 1/11. That is why 32 bits are enough. For any input, the prediction
 * error lies in 1/11..1, the squares of the predictor's coefficients add up to 11 at most, and the
 * predictor's response is at most 11 in magnitude.
 */
#include "lpc.h"

#include "lpc_tables.h"

#define LAGS (LPC_ORDER + 1)
#define OVERLAP (LPC_WINDOW - LPC_STEP)
#define CENTRE (LPC_ORDER / 2)
#define PEAK_BITS 11 /* 1.1 * LPC_WINDOW * (2^PEAK_BITS)^2 is below 2^31 */

/* The hot loops need all eight of Thumb-1's low registers. A compiler spills if it inlines them, or if it
 * reorders their sums, so these two hints forbid that. They change no result. */
#if defined(__GNUC__) && defined(__thumb__)
#define OUT_OF_LINE __attribute__((noinline))
#define IN_ORDER(a, b) __asm__ volatile("" : "+l"(a), "+l"(b) : : "memory")
#else
#define OUT_OF_LINE
#define IN_ORDER(a, b) (void)0
#endif

static int32_t saturate16(int32_t value)
{
    return value == (int16_t)value ? value : (value >> 31) ^ INT16_MAX;
}

/* value / 2^bits, rounded half up, for bits from 1 on. */
static int32_t round_shift(int32_t value, int bits)
{
    return ((value >> (bits - 1)) + 1) >> 1;
}

/* numerator / denominator in Q15, rounded, where |numerator| < denominator < 2^31. */
static int32_t divide_q15(int32_t numerator, int32_t denominator)
{
    uint32_t rest = (uint32_t)(numerator < 0 ? -numerator : numerator);
    int32_t quotient = 0;
    for (int bit = 0; bit < 16; bit++) {
        rest <<= 1;
        quotient <<= 1;
        if (rest >= (uint32_t)denominator) {
            rest -= (uint32_t)denominator;
            quotient++;
        }
    }
    quotient = round_shift(quotient, 1);
    return numerator < 0 ? -quotient : quotient;
}

/* log2(value) in Q12. The Cortex-M0+ cannot count leading zeros, hence the search. */
static int32_t log2_q12(uint32_t value)
{
    int32_t exponent = 31;
    if (value >> 16 == 0) { value <<= 16; exponent -= 16; }
    if (value >> 24 == 0) { value <<= 8; exponent -= 8; }
    if (value >> 28 == 0) { value <<= 4; exponent -= 4; }
    if (value >> 30 == 0) { value <<= 2; exponent -= 2; }
    if (value >> 31 == 0) { value <<= 1; exponent -= 1; }
    const uint16_t *ends = &lpc_log2_q12[value << 1 >> 27];
    const int32_t between = (int32_t)(value << 6 >> 24);
    return (exponent << 12) + ends[0] + round_shift((ends[1] - ends[0]) * between, 8);
}

/* Leaves the frame's samples, after pre-emphasis, in `windowed`. */
static OUT_OF_LINE void emphasise(lpc_state *state, const int16_t *samples)
{
    int32_t *frame = state->windowed;
    int32_t previous = state->last_sample;
    for (int i = 0; i < LPC_STEP; i++) {
        const int32_t sample = samples[i];
        frame[OVERLAP + i] = saturate16(sample - previous);
        previous = sample;
    }
    state->last_sample = (int16_t)previous;
    for (int i = 0; i < OVERLAP; i++) {
        frame[i] = state->overlap[i];
        state->overlap[i] = (int16_t)frame[LPC_STEP + i];
    }
}

/* Applies the window, then scales a loud frame down to PEAK_BITS, which the features do not depend on. */
static OUT_OF_LINE void apply_window(int32_t *frame)
{
    uint32_t magnitudes = 0;
    const uint16_t *weight = lpc_hamming_q15;
    for (int32_t *early = frame, *late = frame + LPC_WINDOW - 1; early < late; early++, late--, weight++) {
        const int32_t a = round_shift(*early * *weight, 15), b = round_shift(*late * *weight, 15);
        *early = a;
        *late = b;
        magnitudes |= (uint32_t)((a ^ (a >> 31)) | (b ^ (b >> 31)));
    }
    int excess = 0;
    while (magnitudes >> (PEAK_BITS + excess) != 0) {
        excess++;
    }
    if (excess > 0) {
        for (int32_t *x = frame; x != frame + LPC_WINDOW; x += 4) {
            x[0] = round_shift(x[0], excess);
            x[1] = round_shift(x[1], excess);
            x[2] = round_shift(x[2], excess);
            x[3] = round_shift(x[3], excess);
        }
    }
}

static OUT_OF_LINE int32_t sum_of_squares(const int32_t *x)
{
    int32_t sum = 0;
    for (const int32_t *end = x + LPC_WINDOW; x != end; x += 4) {
        sum += x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3];
    }
    return sum;
}

/* The sums of x[i] * y[i] and of x[i] * y[i + 1], for which each sample is loaded once. */
static OUT_OF_LINE void correlate_two_lags(const int32_t *x, const int32_t *y, int32_t sums[2])
{
    const int32_t *const end = x + LPC_WINDOW;
    int32_t first = 0, second = 0, ahead = y[0];
#define TERM(i)                                \
    {                                          \
        const int32_t sample = x[i];           \
        first += sample * ahead;               \
        ahead = y[i + 1];                      \
        second += sample * ahead;              \
        IN_ORDER(first, second);               \
    }
    do {
        TERM(0) TERM(1) TERM(2) TERM(3) TERM(4) TERM(5) TERM(6) TERM(7) TERM(8) TERM(9) TERM(10) TERM(11)
        x += 12;
        y += 12;
    } while (x != end);
#undef TERM
    sums[0] = first;
    sums[1] = second;
}

/* The autocorrelation in Q15, over 1.1 times its lag 0. A silent frame counts as white noise. */
static void autocorrelate(const int32_t *frame, int32_t r[LAGS])
{
    int32_t energy = sum_of_squares(frame);
    energy += energy == 0;
    int32_t gain = 1;
    for (; energy < 1 << 29; energy *= 2) {
        gain *= 2;
    }
    const int32_t raised = energy + (energy >> 15) * 3277; /* 3277 is 0.1 in Q15 */
    r[0] = 1 << 15;
    for (int lag = 1; lag < LAGS; lag += 2) {
        correlate_two_lags(frame, frame + lag, &r[lag]); /* it runs on into the zeros behind the frame */
    }
    for (int lag = 1; lag < LAGS; lag++) {
        r[lag] = divide_q15(r[lag] * gain, raised);
    }
}

/* Levinson-Durbin: the predictor `a` in Q14. Returns its prediction error in Q29. */
static int32_t solve_predictor(const int32_t r[LAGS], int32_t a[LAGS])
{
    int32_t error = 1 << 29;
    a[0] = 1 << 14;
    for (int order = 1; order <= LPC_ORDER; order++) {
        uint32_t residual = 0; /* Q29. The total is smaller than `error`, but a partial sum may wrap. */
        for (int j = 0; j < order; j++) {
            residual += (uint32_t)(a[j] * r[order - j]);
        }
        const int32_t reflection = -divide_q15((int32_t)residual, error);
        for (int low = 1, high = order - 1; low <= high; low++, high--) {
            const int32_t a_low = a[low], a_high = a[high];
            a[low] = a_low + round_shift(reflection * a_high, 15);
            a[high] = a_high + round_shift(reflection * a_low, 15);
        }
        a[order] = round_shift(reflection, 1);
        error += reflection * round_shift((int32_t)residual, 15);
    }
    return error;
}

/* The preset's code for a power ratio, given as its log2 in Q12. */
static int8_t feature_code(int32_t log_ratio)
{
    const int32_t decibels_q8 = log_ratio * 12330 / (1 << 16); /* 12330 is 10 log10(2) in Q12 */
    const int32_t code = 157 * (decibels_q8 + 256) >> 13;
    return (int8_t)(code < INT8_MIN ? INT8_MIN : code > INT8_MAX ? INT8_MAX : code);
}

/* error / |A|^2 at each bin. Taking the phase about the middle coefficient pairs the others up, which
 * halves the multiplications. */
static OUT_OF_LINE void write_envelope(const int32_t a[LAGS], int32_t error, int8_t *features)
{
    int32_t even[CENTRE], odd[CENTRE];
    for (int k = 0; k < CENTRE; k++) {
        even[k] = a[CENTRE - 1 - k] + a[CENTRE + 1 + k];
        odd[k] = a[CENTRE - 1 - k] - a[CENTRE + 1 + k];
    }
    const int32_t middle = a[CENTRE] * (1 << 13);
    const int32_t log_error = log2_q12((uint32_t)error >> 5); /* of Q24, as the power below is */
    for (int bin = 0; bin < LPC_BINS; bin++) {
        const int16_t *c = lpc_phasors_q13[bin], *s = c + CENTRE;
        const int32_t real = round_shift(
            middle + even[0] * c[0] + even[1] * c[1] + even[2] * c[2] + even[3] * c[3] + even[4] * c[4], 15);
        const int32_t imaginary = round_shift(
            odd[0] * s[0] + odd[1] * s[1] + odd[2] * s[2] + odd[3] * s[3] + odd[4] * s[4], 15);
        features[bin] = feature_code(log_error - log2_q12((uint32_t)(real * real + imaginary * imaginary)));
    }
}

void lpc_samples_from_i2s(const int32_t *words, int16_t *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        samples[i] = (int16_t)saturate16(words[i * LPC_WORDS_PER_SAMPLE] >> 10);
    }
}

void lpc_reset(lpc_state *state)
{
    *state = (lpc_state){0};
}

void lpc_push(lpc_state *state, const int16_t samples[LPC_STEP], int8_t features[LPC_BINS])
{
    int32_t r[LAGS], a[LAGS];
    emphasise(state, samples);
    apply_window(state->windowed);
    autocorrelate(state->windowed, r);
    write_envelope(a, solve_predictor(r, a), features);
}
