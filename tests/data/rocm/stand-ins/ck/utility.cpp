#include "stand_in.hpp"

int stand_in_size() { return 64; }
