#pragma once

void standInPrune(float *values);
