#ifndef MESHPLAN_CORE_SCATTER_CONVERT_KERNEL_H_
#define MESHPLAN_CORE_SCATTER_CONVERT_KERNEL_H_

#include <cstdint>

#include "core/scatter/element.h"
#include "core/scatter/prefetcher.h"

namespace meshplan::scatter {

// Narrows `count` sums into `result`, and sets the sums back to `*init`. With
// `bypass_cache`, whole cache lines are written without being read first.
using DrainKernel = void (*)(void* sums, int64_t count, const void* init,
                             void* result, bool bypass_cache,
                             Prefetcher& ahead);

// Widens `count` values of a 16-bit type.
using WidenKernel = void (*)(const void* values, int64_t count, float* wide);

// For the best instruction set at hand.
DrainKernel DrainKernelFor(ElementType type);
WidenKernel WidenKernelFor(ElementType type);

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_CONVERT_KERNEL_H_
