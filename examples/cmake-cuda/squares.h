#pragma once

// Fills `count` numbers of the GPU's memory with 0, 1, 4, 9…
void fill_with_squares(int *numbers, int count);
