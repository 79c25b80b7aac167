// Much CUDA source includes this without using the driver's functions, which the emulator lacks.
#pragma once

#include "cuda_runtime_api.h"
