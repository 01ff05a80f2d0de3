/* Copies to a lower address, or between places that do not overlap. */
static void move_down(uint8_t *target, const uint8_t *source, uint32_t size)
{
    if ((((uintptr_t)target | (uintptr_t)source) & 3) == 0) {
        for (; size >= 16; size -= 16, target += 16, source += 16) {
            const word_t *from = (const word_t *)source;
            word_t *to = (word_t *)target;
            to[0] = from[0];
            to[1] = from[1];
            to[2] = from[2];
            to[3] = from[3];
        }
        for (; size >= 4; size -= 4, target += 4, source += 4) {
            *(word_t *)target = *(const word_t *)source;
        }
    }
    /* Volatile, or the compiler would call the C library's memmove. */
    for (volatile uint8_t *to = target; size > 0; size--) {
        *to++ = *source++;
    }
}
