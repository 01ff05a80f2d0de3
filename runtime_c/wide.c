/* Requantises an accumulator at any scale. The record's words are: */
enum {
    NPUCC_WIDE_FIRST,     /* accumulators from FIRST to LAST lie on the line */
    NPUCC_WIDE_LAST,
    NPUCC_WIDE_BEFORE,    /* the code of those before FIRST */
    NPUCC_WIDE_AFTER,     /* the code of those after LAST */
    NPUCC_WIDE_ZERO_POINT,
    NPUCC_WIDE_TIES,
    NPUCC_WIDE_START,     /* the line's value at FIRST */
    NPUCC_WIDE_SLOPE = NPUCC_WIDE_START + 3
};

static int32_t npucc_wide_code(int32_t a, const uint32_t *record)
{
    const uint32_t *start = record + NPUCC_WIDE_START;
    uint32_t sum[3] = {start[0], start[1], start[2]};
    if (a < (int32_t)record[NPUCC_WIDE_FIRST]) {
        return (int32_t)record[NPUCC_WIDE_BEFORE];
    }
    if (a > (int32_t)record[NPUCC_WIDE_LAST]) {
        return (int32_t)record[NPUCC_WIDE_AFTER];
    }
    npucc_fixed_add(sum, (uint32_t)a - record[NPUCC_WIDE_FIRST], record + NPUCC_WIDE_SLOPE);
    return npucc_fixed_code(sum, record[NPUCC_WIDE_TIES], record[NPUCC_WIDE_ZERO_POINT]);
}
