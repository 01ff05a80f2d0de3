"""Hand-written C99 that is copied into generated libraries."""
