"""Discovery with no library: regressions propose sums of terms, and the engine judges them."""
