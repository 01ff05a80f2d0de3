/* Tells a depthwise routine which rows to gather from each input column. */
struct npucc_lines {
    uint32_t end;    /* the address after the rows that the loop reads, in the first column */
    int32_t step;    /* bytes from one row to the next */
    uint32_t *words; /* where the first line goes */
    int32_t start;   /* the first row, in bytes from `end` */
    uint32_t shape;  /* bit 0: a lone row first; bit 1: an odd number of pairs; bit 2: a lone row at `end` */
    int32_t uses;    /* output channels until the next input channel is due */
};

/* What differs between depthwise layers that share their code. Distances are in bytes. */
struct npucc_depthwise {
    const uint32_t *records; /* each channel's weights and constants */
    uint16_t channels_end;
    uint16_t row_step;
    uint16_t input_row_step;
    uint16_t input_rows;
    uint16_t block; /* the most rows to gather for at once */
};
