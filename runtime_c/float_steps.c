/* Steps in float32. A volatile result is rounded there and then, so no compiler can fuse a multiply
 * with the next add or keep extra precision. */
NPUCC_INLINE float npucc_float_add(float a, float b) { volatile float sum = a + b; return sum; }
NPUCC_INLINE float npucc_float_mul(float a, float b) { volatile float product = a * b; return product; }
NPUCC_INLINE float npucc_float_div(float a, float b) { volatile float quotient = a / b; return quotient; }
