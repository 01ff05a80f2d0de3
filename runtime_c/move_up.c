/* Copies whole words to a higher address. */
static void move_up(uint8_t *target, const uint8_t *source, uint32_t size)
{
    while (size > 0) {
        size -= 4;
        /* Volatile, or the compiler would call the C library's memmove. */
        *(volatile word_t *)(target + size) = *(const word_t *)(source + size);
    }
}
